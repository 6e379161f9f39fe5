// Package textfile reads the files that users write, and writes the files that they ask for. Reading
// bounds the size by the file's Kind, and evens out encodings and line ends. Writing replaces a file
// whole or not at all. Package tree parses YAML and JSON on top of it.
package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Error is a mistake in a file. Line is 0 where it concerns the whole file.
type Error struct {
	File string
	Line int
	Err  error
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return fmt.Sprintf("%s: %v", e.File, e.Err)
	}
	return fmt.Sprintf("%s:%d: %v", e.File, e.Line, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

// Read returns a file as UTF-8 with LF line ends and no byte order mark. It refuses one that is too large for its kind.
func Read(path string, kind Kind) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, &Error{File: path, Err: cause(err)}
	}
	defer func() { _ = file.Close() }()
	var text bytes.Buffer
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		if err := kind.CheckSize(path, info.Size()); err != nil {
			return nil, err
		}
		text.Grow(int(info.Size()) + bytes.MinRead)
	}
	return readInto(&text, path, file, kind)
}

// ReadFrom is Read for a stream, which errors call name.
func ReadFrom(name string, reader io.Reader, kind Kind) ([]byte, error) {
	return readInto(new(bytes.Buffer), name, reader, kind)
}

func readInto(text *bytes.Buffer, name string, reader io.Reader, kind Kind) ([]byte, error) {
	most := int64(kind.MaxBytes) + 1
	limited := &io.LimitedReader{R: reader, N: most}
	decoded := transform.NewReader(limited, unicode.BOMOverride(unicode.UTF8.NewDecoder()))
	if _, err := text.ReadFrom(decoded); err != nil {
		return nil, &Error{File: name, Err: cause(err)}
	}
	if err := kind.CheckSize(name, most-limited.N); err != nil {
		return nil, err
	}
	return withLineFeeds(text.Bytes()), nil
}

// withLineFeeds turns CRLF and CR into LF. It works in place, since a copy of a large file would double its memory.
func withLineFeeds(text []byte) []byte {
	kept := text[:0]
	for {
		line, rest, found := bytes.Cut(text, []byte("\r"))
		kept = append(kept, line...)
		if !found {
			return kept
		}
		kept = append(kept, '\n')
		text = bytes.TrimPrefix(rest, []byte("\n"))
	}
}

// cause drops the operation and path from err, for messages that name the file themselves.
func cause(err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return failed.Err
	}
	return err
}
