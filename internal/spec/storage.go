package spec

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The values of StoragePath.
const (
	PathCuFile = "cufile"
	PathBounce = "bounce"
	PathHost   = "host"
)

// What a storage benchmark does.
var (
	Dir = declare(Option{Name: "dir", Argument: "DIR", Scope: Storage, Positional: true,
		Help: "the folders on the storage to measure, or files to read"}, targets(), nil)
	StoragePath = declare(Option{Name: "path", Argument: "PATH", Scope: Storage,
		Help: "cufile, bounce (to the GPU through host memory) or host (default: cufile with --gpu, else host)"},
		oneOf(PathCuFile, PathBounce, PathHost), "")
	StorageWrite = declare(Option{Name: "write", Scope: Storage,
		Help: "write instead of read"}, onOff, false)
	Random = declare(Option{Name: "random", Scope: Storage,
		Help: "use random offsets instead of sequential ones"}, onOff, false)
	Existing = declare(Option{Name: "existing", Scope: Storage,
		Help: "read the files that the folders hold, and make no scratch files"}, onOff, false)
	FileSize = declare(Option{Name: "file-size", Argument: "SIZE", Scope: Storage,
		Help: "size of each thread's scratch file; together they should exceed the storage's caches (default 1G)"},
		syntax[uint64]{parse: ParseBytes, format: FormatBytes, quantity: plainNumber[uint64]("B", false)}, 1<<30)
)

// StorageOptions lists the options that only a storage benchmark takes.
func StorageOptions() []*Option {
	return slices.DeleteFunc(slices.Clone(options), func(option *Option) bool { return option.Scope != Storage })
}

// MaxTargets bounds the folders and files that one storage test names.
const MaxTargets = 4096

var escapedByte = regexp.MustCompile(`\\x[[:xdigit:]]{2}`)

// targets reads a list of paths, in which \x2c stands for a comma, and likewise for any byte.
func targets() syntax[[]string] {
	return listOf(MaxTargets, func(word string) ([]string, error) {
		if word == "" {
			return nil, errors.New("name a folder on the storage to measure")
		}
		path := escapedByte.ReplaceAllStringFunc(word, func(escape string) string {
			value, _ := strconv.ParseUint(escape[2:], 16, 8) // the pattern has matched
			return string([]byte{byte(value)})
		})
		return []string{path}, nil
	}, escapePath)
}

// escapePath spells out the bytes that a list, a trim or JSON would change.
func escapePath(path string) string {
	var escaped strings.Builder
	for at := 0; at < len(path); {
		letter, length := utf8.DecodeRuneInString(path[at:])
		atEdge := at == 0 || at+length == len(path)
		if letter == ',' || letter == '\\' || letter == utf8.RuneError || atEdge && unicode.IsSpace(letter) {
			for _, b := range []byte(path[at : at+length]) {
				fmt.Fprintf(&escaped, `\x%02x`, b)
			}
		} else {
			escaped.WriteRune(letter)
		}
		at += length
	}
	return escaped.String()
}
