//! Finds the Latin letter on the key of another script's letter. With the kitty keyboard protocol a
//! terminal reports Ctrl-C on a Russian layout as Ctrl with the Cyrillic letter on that key.

const LATIN: &str = "qwertyuiopasdfghjklzxcvbnm";
/// The same keys on each script's standard layout. A dot stands for a key that has no letter of its own.
const LAYOUTS: [&str; 8] = [
    // Russian, and where they differ from it, Ukrainian and Belarusian.
    "йцукенгшщзфывапролдячсмить",
    "........ў..і..............",
    // Greek
    ".ςερτυθιοπασδφγηξκλζχψωβνμ",
    // Hebrew
    "..קראטוןםפשדגכעיחלךזסבהנמצ",
    // Arabic, and where it differs from that, Persian.
    "ضصثقفغعهخحشسيبلاتنمئءؤر.ىة",
    "............ی......ظطز.ذدپ",
    // Thai
    "ๆไำพะัีรนยฟหกดเ้่าสผปแอิืท",
    // Georgian
    "ქწერტყუიოპასდფგჰჯკლზხცვბნმ",
];

/// The letter itself, if it is Latin or of no known layout.
pub fn latin(letter: char) -> char {
    let on_key = |layout: &&str| layout.chars().zip(LATIN.chars()).find(|key| key.0 == letter);
    let found = LAYOUTS.iter().filter(|_| !letter.is_ascii()).find_map(on_key);
    found.map_or(letter, |key| key.1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_layout_has_every_key_and_a_c() {
        assert!(LAYOUTS.iter().all(|layout| layout.chars().count() == LATIN.len()));
        assert!("сψבؤزแც".chars().all(|letter| latin(letter) == 'c'));
        assert_eq!(['в', 'і', '.', 'é'].map(latin), ['d', 's', '.', 'é']);
    }
}
