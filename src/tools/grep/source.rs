//! Searching one file, whatever its encoding and whether or not it holds NUL bytes.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use grep_regex::RegexMatcher;
use grep_searcher::{BinaryDetection, Searcher, Sink, sinks};

use crate::tools::encoding;

/// How much of a file decides whether it is binary.
const HEAD_BYTES: u64 = 8192;
/// A longer line is decoded in parts.
const MAX_DECODED_LINE_BYTES: u64 = 16 << 20;
/// A larger binary file is searched only when `path` names it.
pub const MAX_BINARY_BYTES: u64 = 16 << 20;
/// gzip, zip, PDF, xz, zstd and bzip2, whose text is not in their bytes.
const COMPRESSED_MAGIC: [&[u8]; 6] = [b"\x1f\x8b", b"PK\x03\x04", b"%PDF-", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"BZh9"];

/// How a file's bytes become the text that is searched.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Decoding {
    /// UTF-8, or the encoding that a byte order mark names.
    None,
    /// UTF-16 without a byte order mark.
    Utf16(&'static Encoding),
    /// A guessed encoding, for the lines that are not UTF-8.
    Legacy(&'static Encoding),
}

pub enum Finding {
    Text {
        match_count: usize,
        decoding: Decoding,
    },
    Binary {
        has_match: bool,
    },
    /// Its bytes do not match, but its content might.
    Compressed,
    /// A binary file over `MAX_BINARY_BYTES`.
    LargeBinary,
}

pub struct FileSearcher {
    searcher: Searcher,
    matcher: RegexMatcher,
    /// Whether to continue after the first match.
    counts_all: bool,
}

impl FileSearcher {
    pub fn new(searcher: Searcher, matcher: RegexMatcher, counts_all: bool) -> Self {
        Self { searcher, matcher, counts_all }
    }

    /// With `is_named`, binary data is searched as text.
    pub fn search_file(&mut self, path: &Path, is_named: bool) -> io::Result<Finding> {
        let file = File::open(path)?;
        let mut head = Vec::with_capacity(HEAD_BYTES as usize);
        (&file).take(HEAD_BYTES).read_to_end(&mut head)?;
        let rest = (&file).take(if head.len() < HEAD_BYTES as usize { 0 } else { u64::MAX });
        let content = head.as_slice().chain(rest);

        let is_compressed = COMPRESSED_MAGIC.iter().any(|magic| head.starts_with(magic));
        if is_compressed || encoding::is_binary(&head) {
            if !is_named && file.metadata()?.len() > MAX_BINARY_BYTES {
                return Ok(Finding::LargeBinary);
            }
            let detection = if is_named { BinaryDetection::none() } else { BinaryDetection::convert(0) };
            return Ok(match self.count_matches(content, detection)? {
                0 if is_compressed => Finding::Compressed,
                match_count if is_named => Finding::Text { match_count, decoding: Decoding::None },
                match_count => Finding::Binary { has_match: match_count > 0 },
            });
        }
        let has_bom = Encoding::for_bom(&head).is_some();
        if !has_bom
            && head.contains(&0)
            && let Some(utf16) = encoding::detect_utf16(&head)
        {
            let decoded = DecodeReaderBytesBuilder::new().encoding(Some(utf16)).build(content);
            let match_count = self.count_matches(decoded, BinaryDetection::none())?;
            return Ok(Finding::Text { match_count, decoding: Decoding::Utf16(utf16) });
        }

        let mut validator = Utf8Validator { reader: content, partial: Vec::new(), is_valid: true };
        let match_count = self.count_matches(&mut validator, BinaryDetection::none())?;
        if match_count > 0 {
            // Later lines may match only once they are decoded.
            io::copy(&mut validator, &mut io::sink())?;
        }
        if !has_bom && !validator.is_valid {
            let legacy = guess_file_encoding(path)?;
            let decoded_count = self.count_matches(LineDecoder::open(path, legacy)?, BinaryDetection::none())?;
            // A pattern such as `(?-u:\xE9)` matches only the raw bytes.
            if decoded_count > 0 || match_count == 0 {
                return Ok(Finding::Text { match_count: decoded_count, decoding: Decoding::Legacy(legacy) });
            }
        }
        Ok(Finding::Text { match_count, decoding: Decoding::None })
    }

    fn count_matches(&mut self, reader: impl Read, detection: BinaryDetection) -> io::Result<usize> {
        let mut match_count = 0;
        let sink = sinks::Bytes(|_, _| {
            match_count += 1;
            Ok(self.counts_all)
        });
        self.searcher.set_binary_detection(detection);
        self.searcher.search_reader(&self.matcher, reader, sink)?;
        Ok(match_count)
    }
}

/// Sends the matches in the file at `path` to `sink`.
pub fn search_decoded(
    searcher: &mut Searcher,
    matcher: &RegexMatcher,
    path: &Path,
    decoding: Decoding,
    sink: impl Sink<Error = io::Error>,
) -> io::Result<()> {
    match decoding {
        Decoding::None => searcher.search_path(matcher, path, sink),
        Decoding::Utf16(utf16) => {
            let decoded = DecodeReaderBytesBuilder::new().encoding(Some(utf16)).build(File::open(path)?);
            searcher.search_reader(matcher, decoded, sink)
        }
        Decoding::Legacy(legacy) => searcher.search_reader(matcher, LineDecoder::open(path, legacy)?, sink),
    }
}

/// Empty at the end of the file.
fn read_line(reader: &mut BufReader<File>) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    reader.take(MAX_DECODED_LINE_BYTES).read_until(b'\n', &mut line)?;
    Ok(line)
}

fn guess_file_encoding(path: &Path) -> io::Result<&'static Encoding> {
    let mut reader = BufReader::new(File::open(path)?);
    let mut sample = Vec::new();
    while sample.len() < encoding::MAX_SAMPLE_BYTES {
        let line = read_line(&mut reader)?;
        if line.is_empty() {
            break;
        }
        if !encoding::is_mostly_utf8(&line) {
            sample.extend(line);
        }
    }
    Ok(encoding::guess_legacy_encoding(&sample))
}

/// Reads a file as UTF-8. It decodes line by line, since a log can mix UTF-8 with `legacy`.
struct LineDecoder {
    reader: BufReader<File>,
    legacy: &'static Encoding,
    decoded: Cursor<String>,
}

impl LineDecoder {
    fn open(path: &Path, legacy: &'static Encoding) -> io::Result<Self> {
        Ok(Self { reader: BufReader::new(File::open(path)?), legacy, decoded: Cursor::default() })
    }
}

impl Read for LineDecoder {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.decoded.fill_buf()?.is_empty() {
            let line = read_line(&mut self.reader)?;
            let line_encoding = if encoding::is_mostly_utf8(&line) { encoding_rs::UTF_8 } else { self.legacy };
            self.decoded = Cursor::new(line_encoding.decode_without_bom_handling(&line).0.into_owned());
        }
        self.decoded.read(buffer)
    }
}

/// Passes bytes through, and records whether they are valid UTF-8.
struct Utf8Validator<R> {
    reader: R,
    /// The start of a character that the last read cut.
    partial: Vec<u8>,
    is_valid: bool,
}

impl<R: Read> Read for Utf8Validator<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let byte_count = self.reader.read(buffer)?;
        let mut bytes = &buffer[..byte_count];
        let joined;
        if !self.partial.is_empty() {
            joined = [&std::mem::take(&mut self.partial), bytes].concat();
            bytes = &joined;
        }
        if self.is_valid {
            let rest = &bytes[Encoding::utf8_valid_up_to(bytes)..];
            match std::str::from_utf8(rest) {
                Ok(_) => {}
                Err(error) if error.error_len().is_none() && byte_count > 0 => self.partial = rest.to_vec(),
                Err(_) => self.is_valid = false,
            }
        }
        Ok(byte_count)
    }
}
