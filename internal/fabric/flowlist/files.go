package flowlist

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"stride/internal/result"
)

// Files keeps the lists of the files that have been read, by their paths, since many jobs may name one.
type Files map[string][]*List

func (f Files) read(path string) (lists []*List, err error) {
	if f[path] == nil {
		f[path], err = Read(path)
	}
	return f[path], err
}

// splitReference reads FILE, or FILE#NAME where the file has several lists.
func splitReference(reference string) (path, name string) {
	if _, err := os.Stat(reference); err == nil {
		return reference, ""
	}
	path, name, _ = strings.Cut(reference, "#")
	return path, name
}

// PathOf is the file that a reference names.
func PathOf(reference string) string {
	path, _ := splitReference(reference)
	return path
}

// One gives the list that FILE or FILE#NAME names.
func (f Files) One(reference string) (*List, error) {
	path, name := splitReference(reference)
	lists, err := f.read(path)
	if err != nil {
		return nil, err
	}
	if name == "" && len(lists) == 1 {
		return lists[0], nil
	}
	named := slices.IndexFunc(lists, func(l *List) bool { return l.Name() == name })
	if named < 0 {
		return nil, lists[0].Errorf(0, "a job takes one of the file's %d tests or jobs; name it, as in %.200q",
			len(lists), path+"#"+lists[0].Name())
	}
	return lists[named], nil
}

// Reference is what One finds a list by, from any folder. It is empty for one that has no file.
func (l *List) Reference() string {
	if l.OneOfSeveral {
		return l.Path + "#" + l.Name()
	}
	return l.Path
}

func homeFolder() string { return strings.TrimSuffix(os.Getenv("HOME"), "/") + "/" }

// Record is what a result keeps of the list.
func (l *List) Record() *result.FlowList {
	record := &result.FlowList{Digest: l.Digest, Flows: len(l.Flows), File: l.Reference()}
	if rest, inHome := strings.CutPrefix(record.File, homeFolder()); inHome && homeFolder() != "/" {
		record.File = "~/" + rest
	}
	if l.Path == "" {
		record.CSV = l.CSV()
	}
	return record
}

// Recorded gives the list of a result again. It refuses a file that holds other flows by now.
func (f Files) Recorded(record *result.FlowList) (*List, error) {
	path, name := splitReference(record.File)
	if rest, inHome := strings.CutPrefix(path, "~/"); inHome {
		path = homeFolder() + rest
	}
	var lists []*List
	var err error
	if path == "" {
		path = "the result's flow list"
		lists, err = Parse(path, []byte(record.CSV))
	} else {
		lists, err = f.read(path)
	}
	if err != nil {
		return nil, fmt.Errorf("the run's flow list cannot be read again: %w", err)
	}
	same := slices.IndexFunc(lists, func(l *List) bool {
		return l.Digest == record.Digest && (name == "" || l.Name() == name)
	})
	if same < 0 {
		return nil, fmt.Errorf("%s has changed since the run, so this would be other traffic; "+
			"restore the file, or give it to stride fabric run", path)
	}
	return lists[same], nil
}
