package textfile

import (
	"bufio"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Replace writes a file so that a reader sees the old content or the new, never a part. It follows
// a link and keeps an existing file's permissions. A device or pipe is written in place.
func Replace(path string, content []byte) error {
	return ReplaceWith(path, func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	})
}

// ReplaceWith is Replace for content that write produces. If write fails, the old file stays.
func ReplaceWith(path string, write func(io.Writer) error) error {
	return cannotWrite(path, replace(path, write))
}

func replace(path string, write func(io.Writer) error) error {
	if IsStream(path) {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		return write(file)
	}
	pending, err := newPending(path)
	if err != nil {
		return err
	}
	defer pending.discard()
	buffered := bufio.NewWriter(pending)
	if err := write(buffered); err != nil {
		return err
	}
	if err := buffered.Flush(); err != nil {
		return err
	}
	// Without the sync, a power cut could leave the name on an empty file.
	if err := pending.Sync(); err != nil {
		return err
	}
	return os.Rename(pending.Name(), pending.target)
}

// CheckWritable tells, before the work is done, whether Replace could write path. It changes nothing.
func CheckWritable(path string) error {
	if IsStream(path) {
		return cannotWrite(path, unix.Access(path, unix.W_OK))
	}
	pending, err := newPending(path)
	if err != nil {
		return cannotWrite(path, err)
	}
	defer pending.discard()
	// A full disk still takes an empty file.
	_, err = pending.WriteString("\n")
	return cannotWrite(path, err)
}

// pendingFile is a temporary file that is to take the place of target.
type pendingFile struct {
	*os.File
	target string
}

// discard removes the file, unless it has been renamed.
func (p *pendingFile) discard() {
	_ = os.Remove(p.Name())
	_ = p.Close()
}

func newPending(path string) (*pendingFile, error) {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	info, err := os.Stat(path)
	switch {
	case err == nil && info.IsDir():
		return nil, unix.EISDIR
	case err == nil:
		// A rename would go through even where the file is read-only.
		if err := unix.Access(path, unix.W_OK); err != nil {
			return nil, err
		}
	case path == "" || !os.IsNotExist(err):
		return nil, err
	}
	mode := fs.FileMode(0o666)
	if info != nil {
		mode = info.Mode().Perm()
	}
	file, err := CreateTemporary(filepath.Dir(path), mode)
	if err != nil {
		return nil, err
	}
	if info != nil {
		_ = file.Chmod(mode) // undoes the umask, where the file system has modes
	}
	return &pendingFile{file, path}, nil
}

// IsStream reports whether path is a device, a pipe or a descriptor, which is written in place.
func IsStream(path string) bool {
	info, err := os.Stat(path)
	descriptor := path == "/dev/stdout" || path == "/dev/stderr" || filepath.Dir(path) == "/dev/fd"
	return err == nil && !info.IsDir() && (descriptor || !info.Mode().IsRegular())
}

func cannotWrite(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot write %s: %w", path, cause(err))
}
