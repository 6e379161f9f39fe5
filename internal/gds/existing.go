package gds

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"stride/internal/result"
	"stride/internal/spec"
)

const (
	// maxFiles bounds the existing files of one folder that are held open.
	maxFiles = 4096
	// maxEntries bounds the search of a folder that has few files of use.
	maxEntries = 1_000_000
	// maxExtents bounds the stretches of data that are noted of one sparse file.
	maxExtents = 1024
)

// extent is a stretch of a file that holds data. Its length is a multiple of the job's largest I/O.
type extent struct {
	file           string
	offset, length uint64
}

// fileSearch finds the data that existing files hold. It opens them only to read.
type fileSearch struct {
	// unit is the largest I/O.
	unit uint64
	beat *heartbeat

	files int
	bytes uint64
	seen  map[[2]uint64]bool
	// leftOut lists files by the reason why they are not read.
	leftOut map[string][]string
	// sparse lists the files that are read around their holes, and cutShort the folders that were too full.
	sparse, cutShort []string
	// longest is the longest stretch of data in the current folder.
	longest uint64
}

func newFileSearch(unit uint64, beat *heartbeat) *fileSearch {
	return &fileSearch{unit: unit, beat: beat, leftOut: map[string][]string{}}
}

// take fills in a folder's extents. A file that was named must be readable.
func (s *fileSearch) take(ctx context.Context, f *folder) error {
	s.seen = map[[2]uint64]bool{}
	s.longest = 0
	for _, name := range f.named {
		if err := s.add(f, name); err != nil {
			return mistakef("cannot read %s: %v; name files that you may read", name, err)
		}
	}
	if f.named == nil {
		if err := s.walk(ctx, f); err != nil {
			return err
		}
	}
	if len(f.extents) > 0 {
		return nil
	}
	advice := "name larger files, or a folder for scratch files"
	if s.longest >= blockBytes {
		advice = "use a --size of at most " + spec.FormatBytes(s.longest/blockBytes*blockBytes)
	}
	reasons := "it holds no regular file"
	if len(s.leftOut) > 0 {
		reasons = s.leftOutText()
	}
	return mistakef("there is nothing to read in %s: %s; %s", f.name, reasons, advice)
}

// walk follows links to files, as a model's cache is made of them, and none to folders, which may loop.
func (s *fileSearch) walk(ctx context.Context, f *folder) error {
	filesBefore := s.files
	entries := 0
	var visit func(dir string) error
	visit = func(dir string) error {
		list, err := os.ReadDir(dir)
		if err != nil {
			s.leaveOut(dir, "unreadable ("+errors.Unwrap(err).Error()+")")
		}
		for _, entry := range list {
			entries++
			if s.files-filesBefore == maxFiles || entries > maxEntries {
				return fs.SkipAll
			}
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			name := strings.TrimSuffix(dir, "/") + "/" + entry.Name()
			if entry.IsDir() {
				if err := visit(name); err != nil {
					return err
				}
			} else if err := s.add(f, name); err != nil {
				s.leaveOut(name, "unreadable ("+err.Error()+")")
			}
		}
		return nil
	}
	err := visit(f.name)
	if errors.Is(err, fs.SkipAll) {
		s.cutShort = append(s.cutShort, f.name)
		return nil
	}
	return err
}

func (s *fileSearch) leaveOut(name, reason string) {
	s.leftOut[reason] = append(s.leftOut[reason], name)
}

// add notes a file's data, or why it has none of use. Its error says why it cannot be read.
func (s *fileSearch) add(f *folder, name string) error {
	s.beat.step()
	var stats unix.Stat_t
	if err := unix.Stat(name, &stats); err != nil {
		return err
	}
	identity := [2]uint64{stats.Dev, stats.Ino}
	switch {
	case stats.Mode&unix.S_IFMT == unix.S_IFDIR:
		s.leaveOut(name, "a link to a folder")
		return nil
	case stats.Mode&unix.S_IFMT != unix.S_IFREG:
		s.leaveOut(name, "not a regular file") // opening a device can have effects
		return nil
	case s.seen[identity]:
		s.leaveOut(name, "another name of a file that is listed")
		return nil
	case stats.Size == 0:
		s.leaveOut(name, "empty")
		return nil
	}
	s.seen[identity] = true
	fd, err := unix.Open(name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }() // nothing was written
	s.addData(f, name, dataOf(fd, uint64(stats.Size)), uint64(stats.Size))
	return nil
}

func (s *fileSearch) addData(f *folder, name string, data []extent, fileBytes uint64) {
	before := len(f.extents)
	for _, stretch := range data {
		s.longest = max(s.longest, stretch.length)
		if whole := stretch.length / s.unit * s.unit; whole > 0 {
			f.extents = append(f.extents, extent{file: name, offset: stretch.offset, length: whole})
			s.bytes += whole
		}
	}
	hasHoles := len(data) != 1 || data[0].length < fileBytes
	switch {
	case len(f.extents) > before:
		s.files++
		if hasHoles {
			s.sparse = append(s.sparse, name)
		}
	case fileBytes < s.unit:
		s.leaveOut(name, "smaller than one I/O of "+spec.FormatBytes(s.unit))
	default:
		s.leaveOut(name, "sparse, with no "+spec.FormatBytes(s.unit)+" of data in one piece")
	}
}

// dataOf lists what lies between a file's holes, which would read without touching the storage.
func dataOf(fd int, fileBytes uint64) (data []extent) {
	for from := int64(0); uint64(from) < fileBytes && len(data) < maxExtents; {
		start, err := unix.Seek(fd, from, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			break // only a hole is left
		}
		end, endErr := unix.Seek(fd, start, unix.SEEK_HOLE)
		if err != nil || endErr != nil || end <= from {
			return []extent{{length: fileBytes}} // the file system does not tell
		}
		start = (start + blockBytes - 1) / blockBytes * blockBytes
		if end > start {
			data = append(data, extent{offset: uint64(start), length: uint64(end - start)})
		}
		from = end
	}
	return data
}

func (s *fileSearch) leftOutText() string {
	var reasons []string
	for _, reason := range slices.Sorted(maps.Keys(s.leftOut)) {
		reasons = append(reasons, someOf(s.leftOut[reason])+" "+reason)
	}
	return strings.Join(reasons, "; ")
}

// someOf is the subject of a sentence about some files, and its verb.
func someOf(names []string) string {
	if len(names) == 1 {
		return names[0] + " is"
	}
	return fmt.Sprintf("%s and %d more are each", names[0], len(names)-1)
}

func (s *fileSearch) findings() (findings []result.Finding) {
	if len(s.leftOut) > 0 {
		findings = append(findings, result.Finding{
			ID: "gds-left-out", Severity: result.Warning, Message: "some files are not read: " + s.leftOutText(),
		})
	}
	if len(s.sparse) > 0 {
		findings = append(findings, result.Finding{
			ID: "gds-sparse", Severity: result.Info,
			Message: someOf(s.sparse) + " sparse; holes are not read, since they come from no storage",
		})
	}
	if len(s.cutShort) > 0 {
		findings = append(findings, result.Finding{
			ID: "gds-many-files", Severity: result.Info,
			Message: fmt.Sprintf("%s read only in part: the search ends at %d files of use, or %d names",
				someOf(s.cutShort), maxFiles, maxEntries),
		})
	}
	return findings
}

// shareOf gives one of so many readers its own stretch of the data, so that none reads what another has
// just brought into a cache. Readers share a unit only where there are more of them than units.
func shareOf(extents []extent, unit uint64, reader, readers int) (share []extent) {
	var units uint64
	for _, e := range extents {
		units += e.length / unit
	}
	first := units * uint64(reader) / uint64(readers)
	end := max(first+1, units*uint64(reader+1)/uint64(readers))
	var passed uint64
	for _, e := range extents {
		from := max(first, passed)
		to := min(end, passed+e.length/unit)
		if from < to {
			share = append(share, extent{e.file, e.offset + (from-passed)*unit, (to - from) * unit})
		}
		passed += e.length / unit
	}
	return share
}
