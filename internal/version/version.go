// Package version says which stride this is.
package version

import (
	"runtime"
	"runtime/debug"
	"strings"
)

// Release is this release's number. The Makefile reads it from this line.
const Release = "0.2.0"

// stamp is the commit, with ".dirty" after it if files differed from it. The Makefile sets it,
// since Go's own stamp can be turned off, and `git archive` fills it in for a source tarball.
var stamp = "$Format:%H$"

// Build describes this binary.
type Build struct {
	Release string `json:"release"`
	// Commit is empty if the source did not come from git.
	Commit   string `json:"commit,omitempty"`
	Dirty    bool   `json:"dirty"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
	// Cgo says whether the binary can call libibverbs, CUDA, cuFile and ROCm.
	Cgo bool `json:"-"`
}

// Current describes the running binary.
func Current() Build {
	var settings []debug.BuildSetting
	if info, ok := debug.ReadBuildInfo(); ok {
		settings = info.Settings
	}
	return describe(stamp, settings)
}

func describe(stamp string, settings []debug.BuildSetting) Build {
	build := Build{Release: Release, Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	for _, setting := range settings {
		switch setting.Key {
		case "vcs.revision":
			build.Commit = setting.Value
		case "vcs.modified":
			build.Dirty = setting.Value == "true"
		case "CGO_ENABLED":
			build.Cgo = setting.Value == "1"
		}
	}
	if !strings.HasPrefix(stamp, "$") {
		build.Commit, build.Dirty = strings.CutSuffix(stamp, ".dirty")
	}
	return build
}

// String is the form that results record, such as 0.1.0+0123456789ab.dirty.
func (b Build) String() string {
	text := b.Release
	if b.Commit != "" {
		text += "+" + b.Commit[:min(len(b.Commit), 12)]
	}
	if b.Dirty {
		text += ".dirty"
	}
	return text
}
