package gds

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"stride/internal/agent/protocol"
	"stride/internal/host"
	"stride/internal/spec"
)

// folder is a place to measure.
type folder struct {
	name string
	// named lists the files that the user named in it. It is nil where the folder itself was named.
	named []string
	// extents is the existing data to read. It is nil with scratch files.
	extents []extent
}

func mistakef(format string, args ...any) error {
	return &spec.Error{Reason: fmt.Sprintf(format, args...)}
}

// folders looks at the targets. A folder is listed as often as it was named, and files go by their folders.
func (j Job) folders() (folders []*folder, existing bool, err error) {
	byName := map[string]*folder{}
	ofFiles := map[string]*folder{}
	var someFile, someFolder string
	for _, target := range j.Targets {
		var stats unix.Stat_t
		if err := unix.Stat(target, &stats); err != nil {
			return nil, false, notFound(target, err)
		}
		switch stats.Mode & unix.S_IFMT {
		case unix.S_IFDIR:
			someFolder = target
			name := cleanName(target)
			byName[name] = cmp.Or(byName[name], &folder{name: name})
			folders = append(folders, byName[name])
		case unix.S_IFREG:
			someFile = target
			parent, _ := filepath.Split(target)
			parent = cleanName(cmp.Or(parent, "."))
			if ofFiles[parent] == nil {
				ofFiles[parent] = &folder{name: parent}
				folders = append(folders, ofFiles[parent])
			}
			ofFiles[parent].named = append(ofFiles[parent].named, target)
		default:
			return nil, false, mistakef("%s is neither a folder nor a regular file; "+
				"name one of those on the storage to measure", target)
		}
	}
	switch {
	case someFile != "" && j.Write:
		return nil, false, mistakef("%s is an existing file, which stride never writes to; "+
			"for --write, name a folder, and it writes scratch files of its own", someFile)
	case someFile != "" && someFolder != "" && !j.Existing:
		return nil, false, mistakef("%s is a file and %s a folder; to read the folder's files too, add --existing",
			someFile, someFolder)
	}
	return folders, someFile != "" || j.Existing, nil
}

// cleanName leaves ".." alone, since after a symbolic link it does not undo the name before it.
func cleanName(path string) string {
	if strings.Contains(path, "..") {
		return path
	}
	return filepath.Clean(path)
}

func notFound(target string, err error) error {
	if link, linkErr := os.Readlink(target); linkErr == nil {
		return mistakef("%s is a link to %s: %v; name a folder or file on the storage to measure", target, link, err)
	}
	return mistakef("%s: %v; name a folder or file on the storage to measure", target, err)
}

// pairing is the index of a part's folder, and of its GPU.
type pairing struct{ folder, gpu int }

// pairUp joins folders and GPUs in order. The longer list is cut into equal runs, one for each of the shorter.
func pairUp(folders, gpus int) ([]pairing, error) {
	count := max(folders, gpus)
	if count%folders != 0 || count%gpus != 0 {
		return nil, spec.GPU.Errorf("%d GPUs cannot be paired evenly with %d folders; "+
			"list a GPU for each folder, in order, and repeat a folder or a GPU where it serves twice", gpus, folders)
	}
	pairs := make([]pairing, count)
	for i := range pairs {
		pairs[i] = pairing{folder: i * folders / count, gpu: i * gpus / count}
	}
	return pairs, nil
}

// networkFileSystems are those whose source names the same storage on every client.
var networkFileSystems = []string{"nfs", "nfs4", "lustre", "gpfs", "beegfs", "wekafs", "ceph", "cifs"}

// describe gives a folder's file system and free space.
func (f *folder) describe(mounts []host.Mount, machine string) (protocol.StoragePart, error) {
	var fs unix.Statfs_t
	var stats unix.Stat_t
	if err := cmp.Or(unix.Statfs(f.name, &fs), unix.Stat(f.name, &stats)); err != nil {
		return protocol.StoragePart{}, fmt.Errorf("cannot tell the free space of %s: %w", f.name, err)
	}
	mount := mountOf(mounts, f.name)
	part := protocol.StoragePart{
		Folder:     f.name,
		FileSystem: cmp.Or(mount.Type, "unknown"),
		Volume:     fmt.Sprint(machine, " ", stats.Dev),
		FreeBytes:  float64(fs.Bavail) * float64(cmp.Or(fs.Frsize, fs.Bsize)),
	}
	if slices.Contains(networkFileSystems, mount.Type) {
		part.Volume = fmt.Sprint(mount.Source, " ", fs.Blocks)
	}
	return part, nil
}

func (f *folder) checkWritable() error {
	if err := unix.Faccessat(unix.AT_FDCWD, f.name, unix.W_OK|unix.X_OK, unix.AT_EACCESS); err != nil {
		return fmt.Errorf("cannot make a scratch file in %s: %w; name a folder that you may write to, "+
			"or read the files that it holds with --existing", f.name, err)
	}
	return nil
}

func mountOf(mounts []host.Mount, dir string) (deepest host.Mount) {
	dir, _ = filepath.Abs(dir)
	dir, _ = filepath.EvalSymlinks(dir) // a failure leaves the mount unknown
	for _, mount := range mounts {
		if strings.HasPrefix(dir+"/", strings.TrimSuffix(mount.Path, "/")+"/") && len(mount.Path) >= len(deepest.Path) {
			deepest = mount
		}
	}
	return deepest
}
