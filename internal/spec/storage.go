package spec

import (
	"errors"
	"slices"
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
		Help: "the folder on the storage to measure"}, folder, "")
	StoragePath = declare(Option{Name: "path", Argument: "PATH", Scope: Storage,
		Help: "cufile, bounce (to the GPU through host memory) or host (default: cufile with --gpu, else host)"},
		oneOf(PathCuFile, PathBounce, PathHost), "")
	StorageWrite = declare(Option{Name: "write", Scope: Storage,
		Help: "write instead of read"}, onOff, false)
	Random = declare(Option{Name: "random", Scope: Storage,
		Help: "go to random offsets instead of through the file"}, onOff, false)
	FileSize = declare(Option{Name: "file-size", Argument: "SIZE", Scope: Storage,
		Help: "size of each thread's file; make them outgrow the storage's caches (default 1G)"},
		syntax[uint64]{parse: ParseBytes, format: FormatBytes, quantity: plainNumber[uint64]("B", false)}, 1<<30)
)

// StorageOptions lists the options that only a storage benchmark takes.
func StorageOptions() []*Option {
	return slices.DeleteFunc(slices.Clone(options), func(option *Option) bool { return option.Scope != Storage })
}

var folder = syntax[string]{
	parse: func(text string) (string, error) {
		if text == "" {
			return "", errors.New("name a folder on the storage to measure")
		}
		return text, nil
	},
	format: func(path string) string { return path },
}
