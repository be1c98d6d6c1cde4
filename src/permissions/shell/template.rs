//! Nested scripts into whose text `xargs -I` or `find -exec` substitutes a path, as in `sh -c 'cat {}'`.

use super::options::{Arguments, is_option};
use super::table::TABLE;
use super::word::{Listing, Value, Word};
use super::{Action, Touch, Use, Walker};

/// The text that `xargs` or a similar program with these `args` replaces with each input item.
pub(super) fn find_placeholder(args: &[Word]) -> &str {
    let mut words = args.iter().filter_map(Word::literal).take_while(|word| !is_shell(word));
    while let Some(word) = words.next() {
        let attached = match word.strip_prefix("--") {
            Some(long) => long.strip_prefix("replace="),
            None if is_option(word) => word.split_once(['I', 'i', 'J']).map(|(_, value)| value),
            None => None,
        };
        match attached {
            Some("") if !word.ends_with('i') => return words.next().unwrap_or("{}"),
            Some("") | None => {}
            Some(placeholder) => return placeholder,
        }
    }
    "{}"
}

fn is_shell(program: &str) -> bool {
    TABLE.shells.iter().any(|shell| program.rsplit('/').next() == Some(shell))
}

/// The script of the first `sh -c` in `words`.
fn find_script(words: &[Word]) -> Option<&Word> {
    let is_script_option = |word: &str| is_option(word) && !word.starts_with("--") && word.contains('c');
    let shell_index = words.iter().position(|word| word.literal().is_some_and(is_shell))?;
    let mut rest = words[shell_index..].iter().skip_while(|word| !word.literal().is_some_and(is_script_option));
    rest.find(|word| !word.literal().is_some_and(|word| is_option(word) || word == "pipefail"))
}

impl Walker<'_> {
    /// If `words` run a script that contains `placeholder`, records a read of an unknown path, and of each secret
    /// file in `listing`. The helper cannot be inserted into such a script.
    pub(super) fn check_script_template(&mut self, words: &[Word], placeholder: &str, listing: Option<&Listing>) {
        let Some(script) = find_script(words) else { return };
        if !script.literal().unwrap_or(&script.text).contains(placeholder) {
            return;
        }
        let mut touches = Vec::new();
        if let Some(listing) = listing {
            let operand = Word { value: Value::Below(listing.clone()), ..Word::unknown(placeholder) };
            touches = self.touches(&operand, Use::Read, true);
            self.sweep("sh", &Arguments { operands: vec![&operand], ..Arguments::default() }, &mut touches);
        }
        touches.push(Touch::new(Use::Read, None));
        self.actions.extend(touches.into_iter().map(|touch| Action::Redirect { text: script.text.clone(), touch }));
    }
}
