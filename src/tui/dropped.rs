//! A file that is dropped on a terminal arrives as its path, quoted in the terminal's own way. An image's
//! becomes an attachment.

const EXTENSIONS: [&str; 5] = [".png", ".jpg", ".jpeg", ".gif", ".webp"];
const MAX_BYTES: usize = 16 << 10;

/// The mentions to put in the place of a paste, if it is nothing but the paths of images.
pub fn attachments(pasted: &str) -> Option<String> {
    let pasted = Some(pasted.trim()).filter(|it| it.len() <= MAX_BYTES && !it.is_empty())?;
    let all =
        |words: Vec<String>| words.iter().map(|word| mention(word)).collect::<Option<String>>();
    // Some terminals quote nothing.
    shlex::split(pasted).and_then(all).or_else(|| all(pasted.lines().map(str::to_owned).collect()))
}

fn mention(word: &str) -> Option<String> {
    let path = match word.starts_with("file://") {
        true => url::Url::parse(word).ok()?.to_file_path().ok()?.to_str()?.to_owned(),
        false => word.to_owned(),
    };
    let is_image = EXTENSIONS.iter().any(|ending| path.to_lowercase().ends_with(ending));
    let is_path = (path.starts_with('/') || path.starts_with("~/")) && !path.contains('"');
    // As in `/review the logo in /tmp/a.png`.
    let is_sentence = path.contains(" /") || super::has_command(path.split(' ').next()?);
    let quote = if path.contains(char::is_whitespace) { "\"" } else { "" };
    (is_image && is_path && !is_sentence).then(|| format!("@{quote}{path}{quote} "))
}

#[cfg(test)]
mod tests {
    use super::attachments;

    #[test]
    fn each_terminals_quoting_gives_the_same_mention() {
        for pasted in [
            "'/p/my shot.PNG' ",
            r"/p/my\ shot.PNG",
            "\"/p/my shot.PNG\"",
            "/p/my shot.PNG",
            "file:///p/my%20shot.PNG\n",
        ] {
            assert_eq!(attachments(pasted).as_deref(), Some("@\"/p/my shot.PNG\" "), "{pasted}");
        }
        assert_eq!(attachments("/a.png ~/b.jpg").as_deref(), Some("@/a.png @~/b.jpg "));
        for text in ["see /a.png", "/a.txt", "logo.png", "/a.png is wrong", "/export a.png", ""] {
            assert_eq!(attachments(text), None, "{text}");
        }
    }
}
