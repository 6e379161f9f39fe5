package calnic

import (
	"embed"
	"sync"

	"stride/test/preload"
)

//go:embed src
var sources embed.FS

// Build returns the path of the library, which it compiles once per version of the sources.
func Build() (string, error) { return buildOnce() }

var buildOnce = sync.OnceValues(func() (string, error) {
	return preload.Build("calnic", sources,
		"-std=gnu11", "-D_GNU_SOURCE", "-O2", "-g", "-Wall", "-fPIC", "-fvisibility=hidden", "-fno-strict-aliasing",
		"-shared", "-pthread", "-Wl,-Bsymbolic,-soname,libefa.so.1,--version-script=versions.map")
})
