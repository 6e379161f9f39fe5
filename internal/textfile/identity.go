package textfile

import (
	"os"
	"path/filepath"
)

// SameFile reports whether two paths lead to one regular file, through any links, or would once
// it is made. A device or a pipe is not lost by being written, so it is never the same.
func SameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	if firstErr == nil && secondErr == nil {
		return first.Mode().IsRegular() && os.SameFile(first, second)
	}
	return filepath.Base(a) == filepath.Base(b) && sameFolder(filepath.Dir(a), filepath.Dir(b))
}

// IsInFolder reports whether path leads to a regular file that lies anywhere under folder.
func IsInFolder(path, folder string) bool {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return false
	}
	absolute, _ := filepath.Abs(path) // the file is there, so neither fails
	target, _ := filepath.EvalSymlinks(absolute)
	for _, below := range []string{absolute, target} {
		for parent := filepath.Dir(below); parent != below; parent = filepath.Dir(parent) {
			if sameFolder(parent, folder) {
				return true
			}
			below = parent
		}
	}
	return false
}

func sameFolder(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}
