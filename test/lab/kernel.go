package lab

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	kernelSeries = "6.12"
	// kernelRecipe names the cached kernel. Raise it with any change to what buildKernel makes.
	kernelRecipe = "1"
)

// bootModules are loaded before the host's files are in reach. The kernel loads others as it needs them.
var bootModules = []string{
	"crc32_generic", "crc32c_generic", "9p", "9pnet_virtio", "virtio_console", "virtio_net", "dummy",
	"rdma_rxe", "siw", "rdma_ucm",
}

// prepareKernel returns a folder with vmlinuz, lib/modules, and under initrd/ the boot modules
// named in the order to load them. The first call on a machine takes about a minute.
func prepareKernel(ctx context.Context) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	cache = filepath.Join(cache, "stride-lab")
	if err := os.MkdirAll(cache, 0o755); err != nil {
		return "", err
	}
	lock, err := os.Open(cache)
	if err != nil {
		return "", err
	}
	defer func() { _ = lock.Close() }()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		return "", err
	}
	kernel := filepath.Join(cache, "kernel-"+kernelSeries+"-"+kernelRecipe)
	if _, err := os.Stat(kernel); err == nil {
		return kernel, nil
	}
	log.Printf("lab: unpacking Debian's kernel %s and building its siw module into %s (once)", kernelSeries, kernel)
	work, err := os.MkdirTemp(cache, "work-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(work) }()
	if err := buildKernel(&steps{ctx: ctx, dir: work}); err != nil {
		return "", fmt.Errorf("preparing the lab's kernel (it needs Debian 12 on amd64 and `scripts/setup lab`): %w",
			err)
	}
	return kernel, os.Rename(filepath.Join(work, "kernel"), kernel)
}

// buildKernel unpacks Debian's packages without installing them. They ship no siw, so it is built from their source.
func buildKernel(s *steps) error {
	depends := s.run("apt-cache", "depends", "linux-image-"+kernelSeries+"-amd64")
	match := regexp.MustCompile(`Depends: linux-image-(\S+)-amd64`).FindStringSubmatch(depends)
	if match == nil {
		return errors.Join(s.err, errors.New("apt knows no such kernel; run apt-get update"))
	}
	abi := match[1]
	source := "linux-source-" + kernelSeries
	release := abi + "-amd64"
	s.run("apt-get", "download", "-qq", "linux-image-"+release, source,
		"linux-headers-"+release, "linux-headers-"+abi+"-common", "linux-kbuild-"+abi)
	packages, _ := filepath.Glob(filepath.Join(s.dir, "*.deb"))
	for _, deb := range packages {
		s.run("dpkg-deb", "-x", deb, "tree")
	}

	sources := filepath.Join(s.dir, "tree/usr/src")
	headers := filepath.Join(sources, "linux-headers-"+release)
	siw := source + "/drivers/infiniband/sw/siw"
	s.run("tar", "-xf", filepath.Join(sources, source+".tar.xz"), "--occurrence", siw)
	s.run("sed", "-i", "s#/usr/src/#"+sources+"/#", filepath.Join(headers, "Makefile"))
	s.run("make", "-s", "-j2", "-C", headers, "M="+filepath.Join(s.dir, siw), "CONFIG_RDMA_SIW=m",
		"CONFIG_DEBUG_INFO_BTF_MODULES=", "modules")

	modules := "lib/modules/" + release
	s.run("mkdir", "-p", "kernel/initrd", "kernel/"+modules)
	s.run("strip", "-g", "-o", "kernel/"+modules+"/siw.ko", siw+"/siw.ko")
	s.run("mv", "tree/boot/vmlinuz-"+release, "kernel/vmlinuz")
	s.run(
		"sh",
		"-c",
		`cd "tree/$1" && cp -a --parents modules.* kernel/lib kernel/crypto kernel/net \
		kernel/fs/9p kernel/fs/netfs kernel/fs/configfs \
		kernel/drivers/virtio kernel/drivers/char kernel/drivers/net/*.ko* kernel/drivers/net/bonding \
		kernel/drivers/infiniband/core kernel/drivers/infiniband/sw "$2"`,
		"sh",
		modules,
		filepath.Join(s.dir, "kernel", modules),
	)
	s.run("/sbin/depmod", "-b", "kernel", release)

	var loaded []string
	showDepends := []string{"-d", filepath.Join(s.dir, "kernel"), "-S", release, "--show-depends", "-a"}
	order := s.run("/sbin/modprobe", append(showDepends, bootModules...)...)
	for line := range strings.Lines(order) {
		if words := strings.Fields(line); words[0] == "insmod" && !slices.Contains(loaded, words[1]) {
			name := fmt.Sprintf("%02d-%s", len(loaded), strings.TrimSuffix(filepath.Base(words[1]), ".xz"))
			s.run("sh", "-c", `xzcat -f "$1" >"$2"`, "sh", words[1], "kernel/initrd/"+name)
			loaded = append(loaded, words[1])
		}
	}
	return s.err
}

// steps runs programs on the host until one fails.
type steps struct {
	ctx context.Context
	dir string
	err error
}

func (s *steps) run(program string, args ...string) string {
	if s.err != nil {
		return ""
	}
	cmd := exec.CommandContext(s.ctx, program, args...)
	cmd.Dir = s.dir
	cmd.Env = append(os.Environ(), "LC_ALL=C")
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		s.err = fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
	}
	return string(out)
}
