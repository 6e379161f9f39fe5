package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/rpc"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"stride/test/lab/agent"
)

const bootTimeout = 5 * time.Minute

var errGuestDied = errors.New("the guest has stopped")

// Guest is a running virtual machine.
type Guest struct {
	Name  string // its host name
	lab   *Lab
	index int
	qemu  *exec.Cmd
	agent *rpc.Client
}

func (g *Guest) file(suffix string) string { return filepath.Join(g.lab.Dir, g.Name+"."+suffix) }

func (g *Guest) boot(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, bootTimeout)
	defer cancel()
	if err := g.writeInitrd(ctx); err != nil {
		return err
	}
	// Now and then QEMU lets one CPU run code that the other is patching, as a booting kernel
	// does a lot, and the guest panics. An error from the guest itself is no such accident.
	const attempts = 3
	for attempt := 1; ; attempt++ {
		err := g.switchOn(ctx)
		if !errors.Is(err, errGuestDied) || attempt == attempts {
			return err
		}
		log.Printf("lab: %s died while booting; trying again", g.Name)
		g.switchOff()
	}
}

func (g *Guest) switchOn(ctx context.Context) error {
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC|syscall.SOCK_NONBLOCK, 0)
	if err != nil {
		return err
	}
	g.agent = rpc.NewClient(os.NewFile(uintptr(ends[0]), g.Name))
	qemuEnd := os.NewFile(uintptr(ends[1]), "qemu")
	// If this process dies, the guest reads the end of its serial port and stops by itself.
	qemu := exec.Command("qemu-system-x86_64", g.qemuArguments()...)
	qemu.ExtraFiles = []*os.File{qemuEnd}
	qemu.Stderr = os.Stderr
	err = qemu.Start()
	if err == nil {
		g.qemu = qemu
	}
	if err := errors.Join(err, qemuEnd.Close()); err != nil {
		return fmt.Errorf("%w; `scripts/setup lab` installs QEMU", err)
	}
	_, err = g.Shell(ctx, g.setUpScript())
	return err
}

func (g *Guest) writeInitrd(ctx context.Context) error {
	config := agent.Config{Name: g.Name, Shared: g.lab.Dir, Env: []string{
		"PATH=/run/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/run/home", "TMPDIR=/run/tmp", "STRIDE_TEST_STRICT=1",
	}}
	modules, err := os.ReadDir(filepath.Join(g.lab.kernel, "initrd"))
	if err != nil {
		return err
	}
	for _, module := range modules {
		config.Modules = append(config.Modules, module.Name())
	}
	text, err := json.Marshal(config)
	if err != nil {
		return err
	}
	s := &steps{ctx: ctx, dir: g.file("files")}
	s.err = errors.Join(os.CopyFS(s.dir, os.DirFS(filepath.Join(g.lab.kernel, "initrd"))),
		os.Link(filepath.Join(g.lab.Dir, "init"), filepath.Join(s.dir, "init")),
		os.WriteFile(filepath.Join(s.dir, agent.ConfigFile), text, 0o644))
	s.run("sh", "-c", `ls | cpio -o -H newc --quiet >"$1"`, "sh", g.file("initrd"))
	return errors.Join(s.err, os.RemoveAll(s.dir))
}

func (g *Guest) qemuArguments() []string {
	args := []string{
		"-accel",
		"tcg,thread=multi",
		"-cpu",
		"Nehalem",
		"-smp",
		"2",
		"-m",
		"2G",
		"-nodefaults",
		"-display",
		"none",
		"-no-reboot",
		"-serial",
		"file:" + g.file("console"),
		"-kernel",
		filepath.Join(g.lab.kernel, "vmlinuz"),
		"-initrd",
		g.file("initrd"),
		// A starved emulator makes the kernel distrust its clock and timer, and libraries that
		// load at a new address each time must be translated each time.
		"-append",
		"console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests tsc=reliable no_timer_check norandmaps",
		"-virtfs",
		"local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap",
		"-virtfs",
		"local,path=" + g.lab.Dir + ",mount_tag=shared,security_model=none",
		"-chardev",
		"socket,id=agent,fd=3",
		"-device",
		"virtio-serial-pci",
		"-device",
		"virtserialport,chardev=agent,nr=1",
	}
	if len(g.lab.Guests) == 1 {
		return args
	}
	peer := g.lab.Guests[1-g.index]
	for i, network := range networks {
		args = append(
			args,
			"-netdev",
			fmt.Sprintf("dgram,id=%s,local.type=unix,local.path=%s,remote.type=unix,remote.path=%s",
				network.Link, g.file(network.Link), peer.file(network.Link)),
			"-device",
			fmt.Sprintf("virtio-net-pci,netdev=%s,mac=52:54:00:00:%02x:%02x,romfile=", network.Link, i, g.index+1),
		)
	}
	if g.index == 0 {
		args = append(args, "-object", "filter-dump,id=capture,maxlen=128,netdev="+RoCE.Link+",file="+g.lab.Capture())
	}
	return args
}

func (g *Guest) setUpScript() string {
	var links strings.Builder
	for i, network := range networks {
		if len(g.lab.Guests) == 1 {
			fmt.Fprintf(&links, "link add %s type dummy\n", network.Link)
		} else {
			fmt.Fprintf(&links, "link set eth%d name %s\n", i, network.Link)
		}
		fmt.Fprintf(
			&links,
			"link set %[1]s mtu 9000 up\naddress add %[2]s/24 dev %[1]s\naddress add %[3]s/64 dev %[1]s nodad\n",
			network.Link,
			network.IPv4(g.index),
			network.IPv6(g.index),
		)
	}
	return fmt.Sprintf(`set -e
mkdir -m 1777 "$HOME" "$TMPDIR"
printf '#!/bin/sh\nexec /sbin/modprobe -d "%s" "$@"\n' >/run/modprobe
chmod +x /run/modprobe
echo /run/modprobe >/proc/sys/kernel/modprobe
echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad
echo 1 >/proc/sys/net/ipv6/conf/all/keep_addr_on_down
ip -batch - <<END
link set lo up
%sEND
rdma link add %s type rxe netdev %s
rdma link add %s type siw netdev %s
`, g.lab.kernel, &links, RoCE.Device, RoCE.Link, IWARP.Device, IWARP.Link)
}

func (g *Guest) switchOff() {
	if g.qemu != nil {
		_ = g.qemu.Process.Kill()
		_ = g.qemu.Wait()
	}
	if g.agent != nil {
		_ = g.agent.Close()
	}
}

// call fails with the end of the guest's console, where a kernel's last words are.
func (g *Guest) call(ctx context.Context, method string, request, reply any) error {
	var err error
	select {
	case call := <-g.agent.Go("Agent."+method, request, reply, nil).Done:
		err = call.Error
		if _, answered := errors.AsType[rpc.ServerError](err); err != nil && !answered {
			err = fmt.Errorf("%w (%w)", errGuestDied, err)
		}
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if err == nil {
		return nil
	}
	console, _ := os.ReadFile(g.file("console"))
	return fmt.Errorf("%s: %w\n%s", g.Name, err, console[max(0, len(console)-4096):])
}
