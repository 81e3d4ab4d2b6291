use std::fmt;

/// The files of a store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum FileName {
    Manifest,
    /// The next manifest, until it is renamed.
    NewManifest,
    /// Number 0 or 1.
    Log(u64),
    Run(u64),
    Segment(u64),
    /// A commit cut from the end of the log, by its number.
    Torn(u64),
}

impl FileName {
    pub fn parse(text: &str) -> Option<Self> {
        let number = text.split('.').next()?.parse().unwrap_or_default();
        let numbered = [Self::Log, Self::Run, Self::Segment, Self::Torn].map(|kind| kind(number));
        numbered.into_iter().chain([Self::Manifest, Self::NewManifest]).find(|name| name.to_string() == text)
    }

    pub fn magic(self) -> [u8; 8] {
        *match self {
            Self::Manifest | Self::NewManifest => b"RLYN-MAN",
            Self::Log(_) => b"RLYN-LOG",
            Self::Run(_) => b"RLYN-RUN",
            Self::Segment(_) => b"RLYN-SEG",
            Self::Torn(_) => b"RLYN-TRN",
        }
    }

    pub fn number(self) -> u64 {
        match self {
            Self::Manifest | Self::NewManifest => 0,
            Self::Log(number) | Self::Run(number) | Self::Segment(number) | Self::Torn(number) => number,
        }
    }
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Manifest => f.write_str("manifest"),
            Self::NewManifest => f.write_str("manifest.new"),
            Self::Log(number) => write!(f, "{number}.log"),
            Self::Run(number) => write!(f, "{number:08}.run"),
            Self::Segment(number) => write!(f, "{number:08}.seg"),
            Self::Torn(number) => write!(f, "{number:08}.torn"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_exact_spelling_is_one_of_ours() {
        for name in [FileName::NewManifest, FileName::Log(1), FileName::Segment(u64::MAX), FileName::Run(7)] {
            assert_eq!(FileName::parse(&name.to_string()), Some(name));
        }
        for foreign in ["7.run", "00000007.run.bak", "+0000007.seg", "notes.log", ""] {
            assert_eq!(FileName::parse(foreign), None);
        }
    }
}
