//! No line, however odd, makes the analysis panic or run away.

use super::*;
use crate::policy::deletes;
use crate::policy::install::InstallLine;
use crate::policy::plan::tests::sample;

struct Empty;

impl Facts for Empty {
    fn resolve(&self, path: &Path) -> Option<PathBuf> {
        Some(
            path.strip_prefix("~")
                .map_or_else(|_| Path::new("/h/app").join(path), |rest| Path::new("/h").join(rest)),
        )
    }
    fn is_folder(&self, _: &Path) -> Option<bool> {
        None
    }
    fn names_in(&self, _: &Path) -> Vec<OsString> {
        vec!["a".into()]
    }
    fn is_free(&self, _: &Path) -> bool {
        false
    }
    fn repository(&self, _: &Path) -> Repository {
        Repository::default()
    }
    fn variable(&self, _: &str) -> Option<String> {
        None
    }
    fn exported(&self, _: &str) -> Option<String> {
        None
    }
}

/// The kinds of its exits, and whether it is opaque.
fn analyse(plan: &Plan, text: &str) -> (Vec<&'static str>, bool) {
    let line = Line::read(text);
    let home = Path::new("/h");
    let effects = Effects::of(&line);
    let mut predictor = Predictor {
        is_disposable: false,
        plan,
        home,
        facts: &Empty,
        is_offline: false,
        exits: Vec::new(),
        ruled: Vec::new(),
    };
    predictor.predict(&line, &effects);
    let kinds = predictor.exits.iter().map(|exit| exit.kind.name()).collect();
    predictor.go_outside(&line, &effects, None);
    deletes::find(&line, Path::new("/h/app"), home);
    InstallLine::read(text, &line);
    (kinds, effects.opaque)
}

#[test]
fn a_line_of_several_rows_is_read_whole() {
    let plan = sample();
    for (line, kinds, opaque) in [
        ("sh <<EOF\ncd ~\nrm -r x\nEOF", "above_root", false),
        ("cat <<'EOF' | bash\ntouch ~/a\nEOF", "write", false),
        ("cat <<EOF > ~/a\nsudo ls\nEOF", "write", false),
        ("cat > a <<EOF && cp a ~/b\nx\nEOF", "write", false),
        ("cat <<EOF\n$(cat .env)\nEOF", "masked_read", false),
        ("cat <<'EOF'\n$(cat .env)\nEOF", "", false),
        ("sh <<EOF\nrm $X\nEOF", "", true),
        ("python3 - <<EOF\nopen('.env')\nEOF", "", true),
        ("cp a \\\n  ~/b # sudo\nls", "write", false),
    ] {
        let (found, is_opaque) = analyse(&plan, line);
        assert_eq!((found.join(" ").as_str(), is_opaque), (kinds, opaque), "{line}");
    }
}

#[test]
fn a_line_that_is_too_deep_or_too_large_is_opaque() {
    let plan = sample();
    for line in [
        format!("{}ls{}", "( ".repeat(5000), " )".repeat(5000)),
        format!("echo {}a{}", "$(echo ".repeat(5000), ")".repeat(5000)),
        format!("{}ls", "env ".repeat(5000)),
        format!("{}ls", "find a b -exec xargs ".repeat(500)),
        format!("ls {}", "a ".repeat(200_000)),
        format!("a=x; {} rm $a", "a=$a$a; ".repeat(100)),
        format!("rm {}", "{a,b}".repeat(100)),
    ] {
        assert!(analyse(&plan, &line).1, "{}", &line[..40]);
    }
    let chain = format!("{}touch ~/a", "true && ".repeat(1000));
    assert_eq!(analyse(&plan, &chain), (vec!["write"], false));
}

#[test]
fn no_line_panics() {
    const PIECES: &str = "rm cp mv ln tar find xargs env sh git curl wget ssh scp rsync nc sed cd sudo dd mkdir gzip pip npm gh \
        aws watch flock push clone config install restore s3 -c -r -i -I -C -t -T -d -exec -delete -- - {} {a,b} {1..2} ; \\; + && || | & \
        ( ) $( ` ' \" \\ < > >> <<E E <<< 2>&1 $ ${ $A A= ~ ~/é é .. / * [ ] .env a:b a@[::1]: http://a/ @ = if then fi for do done \u{202e}";
    let (plan, pieces): (_, Vec<&str>) = (sample(), PIECES.split(' ').collect());
    let mut random = fastrand::Rng::with_seed(5);
    let mut with_exits = 0;
    for _ in 0..6000 {
        let mut line = pieces[random.usize(..26)].to_owned();
        for _ in 0..random.usize(..9) {
            line.push_str([" ", " ", " ", " ", "", "\n"][random.usize(..6)]);
            line.push_str(pieces[random.usize(..pieces.len())]);
        }
        let found =
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| analyse(&plan, &line)));
        with_exits += usize::from(!found.unwrap_or_else(|_| panic!("{line:?}")).0.is_empty());
    }
    assert!(with_exits > 100, "the lines must reach the predictions: {with_exits}");
}
