package host

import (
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/sys/unix"

	"stride/internal/spec"
)

// dir is a folder of small kernel files. The empty dir holds nothing.
type dir string

func (d dir) at(parts ...string) dir {
	if d == "" {
		return ""
	}
	return dir(filepath.Join(string(d), filepath.Join(parts...)))
}

func (d dir) exists() bool {
	_, err := os.Lstat(string(d))
	return err == nil
}

func (d dir) isDir() bool {
	info, err := os.Stat(string(d))
	return err == nil && info.IsDir()
}

func (d dir) resolved() dir {
	if d == "" {
		return ""
	}
	path, _ := filepath.EvalSymlinks(string(d))
	return dir(path)
}

func (d dir) names() []string {
	entries, _ := os.ReadDir(string(d))
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names
}

// target is the last element of what a link points at.
func (d dir) target(name string) string {
	path, err := os.Readlink(string(d.at(name)))
	if err != nil {
		return ""
	}
	return filepath.Base(path)
}

func (d dir) bytes(name string) []byte {
	const longest = 1 << 20
	// A copied tree may hold anything, and opening a FIFO would otherwise wait for a writer.
	fd, err := unix.Open(string(d.at(name)), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(fd) //nolint:errcheck // only read
	data, _ := io.ReadAll(io.LimitReader(descriptor(fd), longest))
	return data
}

// descriptor reads past Go's poller, which would wait where this must give up.
type descriptor int

func (fd descriptor) Read(into []byte) (int, error) {
	n, err := unix.Read(int(fd), into)
	if n <= 0 && err == nil {
		err = io.EOF
	}
	return max(n, 0), err
}

// text is a file's content as one printable line.
func (d dir) text(name string) string { return oneLine(string(d.bytes(name))) }

func oneLine(text string) string {
	const longest = 1024
	text = strings.ToValidUTF8(text[:min(len(text), longest)], "")
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ")
}

// number reads a decimal or 0x file. Negative values mean "unknown" throughout sysfs.
func (d dir) number(name string) (uint64, bool) {
	value, err := strconv.ParseUint(d.text(name), 0, 64)
	if err != nil {
		return 0, false
	}
	return value, true
}

// count is a small number, or 0.
func (d dir) count(name string) int {
	if value, _ := d.number(name); value < 1<<31 {
		return int(value)
	}
	return 0
}

// fields reads lines of a key, a separator and a value. The first of each key counts.
func (d dir) fields(name, separator string) map[string]string {
	fields := map[string]string{}
	for line := range strings.Lines(string(d.bytes(name))) {
		key, value, found := strings.Cut(line, separator)
		key = strings.TrimSpace(key)
		if _, seen := fields[key]; found && !seen {
			fields[key] = strings.Trim(oneLine(value), `"`)
		}
	}
	return fields
}

// firstWord is empty for a blank text.
func firstWord(text string) string {
	for word := range strings.FieldsSeq(text) {
		return word
	}
	return ""
}

// leadingNumber reads the 16 of "16.0 GT/s PCIe", or 0.
func leadingNumber(text string) float64 {
	digits := strings.TrimLeft(text, "0123456789.")
	value, err := strconv.ParseFloat(text[:len(text)-len(digits)], 64)
	if err != nil || value > 1e12 {
		return 0
	}
	return value
}

// ParseCPUs reads a kernel CPU list such as 0-7,16-23.
func ParseCPUs(list string) []int {
	parsed, err := spec.Spec{}.Parse(spec.CPUs.Name, list)
	if err != nil {
		return nil
	}
	return spec.CPUs.Of(parsed)
}
