//! Where a long text can be cut, so that what comes before is parsed and dropped.
//!
//! These scanners only propose. A cut is made if the text before it reads well, so a wrong guess only costs memory.

/// A place between two documents, or between two items of a list.
pub(super) struct Cut {
    /// Where the text before it ends, and where the text after it begins.
    pub(super) end: usize,
    pub(super) rest: usize,
    pub(super) list: Option<List>,
}

/// A list that is the text's only document so far.
#[derive(Clone, Copy)]
pub(super) struct List {
    /// Where the first item begins. What comes before is repeated for each portion.
    pub(super) first: usize,
    /// What ends the document after any item.
    pub(super) closer: &'static str,
}

impl Cut {
    fn between_documents(at: usize) -> Self {
        Self { end: at, rest: at, list: None }
    }
}

/// The last cut in some JSON.
pub(super) fn json(text: &str) -> Option<Cut> {
    let (bytes, mut at, mut depth, mut last_string) = (text.as_bytes(), 0, 0_usize, &b""[..]);
    // The depth of the list's items, and where they begin.
    let (mut items, mut cut) = (None, None::<Cut>);
    while let Some(byte) = bytes.get(at) {
        at += 1;
        match byte {
            b'"' => {
                let start = at;
                while let Some(byte) = bytes.get(at).filter(|byte| **byte != b'"') {
                    at += 1 + usize::from(*byte == b'\\');
                }
                last_string = bytes.get(start..at).unwrap_or_default();
                at += 1;
            }
            b'{' | b'[' => {
                depth += 1;
                if *byte == b'[' && cut.is_none() && (depth == 1 || (depth == 2 && last_string == b"items")) {
                    items = items.or(Some((depth, at)));
                }
            }
            b'}' | b']' => {
                items.take_if(|(items_depth, _)| *items_depth == depth);
                depth = depth.checked_sub(1)?;
                if depth == 0 {
                    cut = Some(Cut::between_documents(at));
                }
            }
            b',' if let Some((_, first)) = items.filter(|(items_depth, _)| *items_depth == depth) => {
                let closer = if depth == 1 { "]" } else { "]}" };
                cut = Some(Cut { end: at - 1, rest: at, list: Some(List { first, closer }) });
            }
            _ => {}
        }
    }
    cut
}

/// How far a YAML document has come.
#[derive(Clone, Copy)]
enum Place {
    /// A list may begin on the next line: at the document's start, or after `items:`.
    BeforeList,
    /// The items begin at this offset, each with a dash at this indentation.
    Items(usize, usize),
    Elsewhere,
}

/// The last cut in some YAML.
pub(super) fn yaml(text: &str) -> Option<Cut> {
    let (mut place, mut cut, mut at) = (Place::BeforeList, None::<Cut>, 0);
    let starts_with = |line: &str, word| {
        line.strip_prefix(word).is_some_and(|rest| rest.starts_with([' ', '\t', '\r', '\n']))
    };
    for line in text.split_inclusive('\n').filter(|line| line.ends_with('\n')) {
        let content = line.trim_start_matches(' ');
        let indentation = line.len() - content.len();
        let is_first_document = cut.as_ref().is_none_or(|cut| cut.list.is_some());
        match place {
            _ if starts_with(line, "---") && at > 0 => cut = Some(Cut::between_documents(at)),
            _ if starts_with(line, "...") => cut = Some(Cut::between_documents(at + line.len())),
            _ if !is_first_document || starts_with(line, "---") => {}
            _ if content.trim_start().is_empty() || content.starts_with('#') => {}
            Place::BeforeList if starts_with(content, "-") => place = Place::Items(at, indentation),
            Place::Items(first, of_items) if indentation == of_items && starts_with(content, "-") => {
                cut = Some(Cut { end: at, rest: at, list: Some(List { first, closer: "" }) });
            }
            Place::Items(_, of_items) if indentation > of_items => {}
            _ if line.trim_end() == "items:" && cut.is_none() => place = Place::BeforeList,
            _ => place = Place::Elsewhere,
        }
        at += line.len();
    }
    cut
}
