package main

import (
	"errors"
	"fmt"
	"os"

	"stride/test/calnic"
)

// modelledGbps is calnic's rate, which no point may exceed.
const modelledGbps = 10

// device is a way to run, with a server that lasts the whole soak.
type device struct {
	name, flag           string
	clientEnv, serverEnv []string
	limitGbps            float64 // 0 if unknown

	server *process
	port   int
	fresh  usage
}

var token = []string{"STRIDE_TOKEN=token-of-the-soak"}

func (s *soak) openDevice(name string) (d *device, err error) {
	d = &device{name: name, flag: " -d " + name}
	if name == "calnic" {
		fabric, err := calnic.Open(s.dir)
		if err != nil {
			return nil, err
		}
		rate := fmt.Sprint("RATE=", modelledGbps)
		d.flag = " -d calnic0"
		d.limitGbps = modelledGbps
		d.clientEnv = fabric.Host(rate).Env()
		d.serverEnv = fabric.Host(rate).Env()
	}
	d.server, d.port, err = s.listen(append(token, d.serverEnv...), "serve"+d.flag)
	if err != nil {
		return nil, err
	}
	if d.fresh, err = s.usageAfterTest(d); err != nil {
		d.server.kill()
	}
	return d, err
}

type usage struct{ files, threads, residentKiB int }

// usageAfterTest also proves that the server still serves. With -R it opens all that it may keep.
func (s *soak) usageAfterTest(d *device) (usage, error) {
	client, err := s.start(append(token, d.clientEnv...),
		fmt.Sprintf("send bw -R -n 100 --no-save 127.0.0.1 -p %d%s", d.port, d.flag))
	if err == nil {
		err = errors.Join(client.wait(), exitedWith(client, 0))
	}
	return d.usage(), err
}

func (d *device) usage() usage {
	pid := d.server.cmd.Process.Pid
	files, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid)) // a server that died fails its test
	return usage{len(files), status(pid, "Threads"), status(pid, "VmRSS")}
}

func (s *soak) checkLevel(d *device) error {
	now, err := s.usageAfterTest(d)
	// Go keeps idle threads and some free heap.
	const spareThreads, spareKiB = 16, 32 << 10
	level := err == nil && eventually(func() bool {
		now = d.usage()
		return now.files <= d.fresh.files && now.threads <= d.fresh.threads+spareThreads &&
			now.residentKiB <= d.fresh.residentKiB+spareKiB
	})
	fmt.Printf("stride serve on %s: %+v after one test, %+v after the soak\n", d.name, d.fresh, now)
	if err == nil && !level {
		err = fmt.Errorf("stride serve on %s has grown", d.name)
	}
	d.server.kill()
	return errors.Join(err, exitedWith(d.server, bySignal))
}
