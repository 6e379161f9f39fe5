package suite

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"stride/internal/fabric/flowlist"
	"stride/internal/spec"
	"stride/internal/textfile"
)

//go:embed builtin/*.yaml
var builtin embed.FS

// extensions are those of a suite's file. stride writes the first.
var extensions = []string{".yaml", ".yml", ".json"}

// errNoSuite is wrapped by the error for a name that no suite has.
var errNoSuite = errors.New("no suite")

// Library is the user's folder of suites, in front of the built-in ones.
type Library struct {
	// Dir is empty for a user who has no home.
	Dir string
}

// DefaultLibrary lies in the XDG configuration folder.
func DefaultLibrary() Library {
	dir, err := textfile.ConfigDir()
	if err != nil {
		return Library{}
	}
	return Library{filepath.Join(dir, "suites")}
}

// File is a suite's text and where it came from.
type File struct {
	Name string
	// Path is empty for a built-in suite.
	Path string
	Text []byte
	// saved marks a suite of the user's folder.
	saved bool
}

// Parse parses the file.
func (f File) Parse() (*Suite, error) {
	if f.isFlowList() {
		return nil, fmt.Errorf(`%s is a flow list; run it with stride fabric run, or name it under "flows:" in a suite`,
			f.Path)
	}
	return parse(f.errorName(), f.Text, f.saved)
}

func (f File) errorName() string { return cmp.Or(f.Path, f.Name) }

// CheckName refuses a name that could leave the folder, or that would be taken for a file.
func CheckName(name string) error {
	const longest = 60 // leaves room for the other columns of the list
	const punctuation = "._+-"
	odd := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(punctuation, r)
	}
	fits := name != "" && len(name) <= longest
	startsOddly := strings.IndexAny(name, punctuation) == 0
	if !fits || startsOddly || strings.ContainsFunc(name, odd) || isFileName(name) {
		return fmt.Errorf("%.70q cannot name a suite: use up to 60 letters, digits, dots, dashes and underscores, "+
			"with a letter or digit first and no file extension", name)
	}
	return nil
}

func isFileName(name string) bool {
	return strings.Contains(name, "/") || slices.Contains(extensions, strings.ToLower(filepath.Ext(name)))
}

// NameOf is the name that a file's suite gets.
func NameOf(path string) string { return strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)) }

// Find returns the suite of that name, or reads a file if it has a slash or a suite's extension.
func (l Library) Find(nameOrPath string) (File, error) {
	if isFileName(nameOrPath) {
		return readFile(nameOrPath)
	}
	return l.Named(nameOrPath)
}

// FindPlan is Find that also takes any other name for a file's, unless only a suite has it.
func (l Library) FindPlan(nameOrPath string) (File, error) {
	if _, err := os.Stat(nameOrPath); err != nil && slices.Contains(l.Names(), nameOrPath) {
		return l.Named(nameOrPath)
	}
	if flowlist.HasExtension(nameOrPath) {
		text, err := textfile.Read(nameOrPath, textfile.FlowList)
		return File{Name: NameOf(nameOrPath), Path: nameOrPath, Text: text}, err
	}
	return readFile(nameOrPath)
}

// isFlowList reports whether a file is a flow list, and not a suite.
func (f File) isFlowList() bool {
	return f.Path != "" && (flowlist.HasExtension(f.Path) || flowlist.HasHeader(f.Text))
}

func readFile(path string) (File, error) {
	text, err := textfile.Read(path, textfile.Suite)
	return File{Name: NameOf(path), Path: path, Text: text}, err
}

// Named returns the user's suite of that name, or else the built-in one.
func (l Library) Named(name string) (File, error) {
	if err := CheckName(name); err != nil {
		return File{}, err
	}
	if path, exists := l.path(name); exists {
		text, err := textfile.Read(path, textfile.Suite)
		return File{Name: name, Path: path, Text: text, saved: true}, err
	}
	if text, err := builtin.ReadFile("builtin/" + name + ".yaml"); err == nil {
		return File{Name: name, Text: text}, nil
	}
	const advice = "a file needs a slash or .yaml"
	nearest := spec.Nearest(name, l.Names())
	return File{}, fmt.Errorf("%w is called %q; the nearest is %q, and %s", errNoSuite, name, nearest, advice)
}

func (l Library) path(name string) (path string, exists bool) {
	for _, extension := range extensions {
		path := filepath.Join(l.Dir, name+extension)
		if _, err := os.Stat(path); err == nil && l.Dir != "" {
			return path, true
		}
	}
	return filepath.Join(l.Dir, name+extensions[0]), false
}

// Names lists the user's suites and the built-in ones, sorted.
func (l Library) Names() []string {
	own, _ := os.ReadDir(l.Dir) // a missing folder holds none
	shipped, _ := fs.ReadDir(builtin, "builtin")
	var names []string
	for _, entry := range append(own, shipped...) {
		name := NameOf(entry.Name())
		if slices.Contains(extensions, filepath.Ext(entry.Name())) && CheckName(name) == nil {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Update replaces the user's suite with what change makes of the present one, whose Text is nil
// if there is none. It returns the file's path.
func (l Library) Update(name string, change func(File) ([]byte, error)) (string, error) {
	if err := CheckName(name); err != nil {
		return "", err
	}
	if l.Dir == "" {
		return "", errors.New("there is no folder for suites; set $HOME or $XDG_CONFIG_HOME")
	}
	// Two saves at once must both arrive.
	unlock, err := textfile.LockFolder(l.Dir)
	if err != nil {
		return "", err
	}
	defer unlock()
	present, err := l.Named(name)
	if err != nil && !errors.Is(err, errNoSuite) {
		return "", err
	}
	present.Name = name
	text, err := change(present)
	if err != nil {
		return "", err
	}
	path, _ := l.path(name)
	if err := textfile.Suite.CheckSize(path, int64(len(text))); err != nil {
		return "", fmt.Errorf("nothing was saved, since the file would be too large to open: %w", err)
	}
	return path, textfile.Replace(path, text)
}

// Remove deletes the user's suite.
func (l Library) Remove(name string) error {
	if err := CheckName(name); err != nil {
		return err
	}
	if path, exists := l.path(name); exists {
		return os.Remove(path)
	}
	if _, err := l.Named(name); err != nil {
		return err
	}
	return fmt.Errorf("%s is built in, and cannot be removed", name)
}
