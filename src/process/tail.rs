//! Reads lines from a file that another process is still writing.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};

/// Longer lines are skipped. Nothing that vibe acts on comes near this.
const LINE_LIMIT: usize = 8 << 20;

pub struct Tail {
    reader: BufReader<File>,
    line: Vec<u8>,
    is_skipping: bool,
}

impl Tail {
    pub fn new(file: File) -> Self {
        Self { reader: BufReader::new(file), line: Vec::new(), is_skipping: false }
    }

    /// Hands over each line completed since the last call. Returns whether anything was written.
    pub fn drain(&mut self, mut on_line: impl FnMut(&str)) -> io::Result<bool> {
        // Reading is bounded by the file's present size, so a busy writer cannot stall the caller.
        let mut left = self.reader.get_ref().metadata()?.len();
        let mut has_grown = false;
        while left > 0 {
            let room = if self.is_skipping { 64 << 10 } else { LINE_LIMIT - self.line.len() };
            let read = self.reader.by_ref().take(room as u64).read_until(b'\n', &mut self.line)?;
            if read == 0 {
                break;
            }
            (has_grown, left) = (true, left.saturating_sub(read as u64));
            if self.line.ends_with(b"\n") {
                self.flush(&mut on_line);
            } else if self.is_skipping || self.line.len() == LINE_LIMIT {
                (self.is_skipping, self.line) = (true, Vec::new());
            }
        }
        Ok(has_grown)
    }

    /// Hands over the rest, a last line without a line end included.
    pub fn finish(&mut self, mut on_line: impl FnMut(&str)) -> io::Result<()> {
        self.drain(&mut on_line)?;
        self.flush(on_line);
        Ok(())
    }

    fn flush(&mut self, mut on_line: impl FnMut(&str)) {
        let line = std::mem::take(&mut self.line);
        if !std::mem::take(&mut self.is_skipping) && !line.is_empty() {
            on_line(String::from_utf8_lossy(&line).trim_end());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn lines_arrive_whole_and_an_endless_one_is_skipped() {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        let mut tail = Tail::new(file.reopen().unwrap());
        let mut lines = Vec::new();
        let endless = vec![b'x'; LINE_LIMIT + 100_000];
        for piece in [&b"on"[..], b"e\r\ntw\xffo\n", &endless, b"x\nthree"] {
            file.write_all(piece).unwrap();
            assert!(tail.drain(|line| lines.push(line.to_owned())).unwrap());
        }
        assert!(!tail.drain(|_| {}).unwrap());
        tail.finish(|line| lines.push(line.to_owned())).unwrap();
        assert_eq!(lines, ["one", "tw\u{fffd}o", "three"]);
    }
}
