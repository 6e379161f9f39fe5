package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"stride/test/calnic"
	"stride/test/duet"
)

// modelledGbps is calnic's rate, which no point may exceed.
const modelledGbps = 10

// serverAddresses has an address for each of a device's lasting servers. They share one port number.
var serverAddresses = []string{"127.0.0.1", "127.0.0.2", "127.0.0.3"}

var token = []string{"STRIDE_TOKEN=token-of-the-soak"}

// device is an RDMA device to run on, with servers that last the whole soak.
type device struct {
	name, flag           string
	clientEnv, serverEnv []string
	limitGbps            float64 // 0 if unknown

	servers []*server
	port    int
	// scratch is the folder that the servers lend for storage tests.
	scratch string
	// jobs are what a coordinator can ask of the servers.
	jobs []job
}

// openDevice starts a device's servers. Call kill even after an error.
func (s *soak) openDevice(name string) (*device, error) {
	d := &device{name: name, flag: " -d " + name, scratch: filepath.Join(s.dir, "scratch-"+name)}
	newHost := func() []string { return nil }
	if name == "calnic" {
		fabric, err := calnic.Open(s.dir)
		if err != nil {
			return d, err
		}
		d.flag = " -d calnic0"
		d.limitGbps = modelledGbps
		newHost = func() []string { return fabric.Host(fmt.Sprint("RATE=", modelledGbps)).Env() }
	}
	d.clientEnv = newHost()
	d.serverEnv = newHost()
	var err error
	d.port, err = duet.FreePort()
	if err := errors.Join(err, os.Mkdir(d.scratch, 0o700)); err != nil {
		return d, err
	}
	for _, address := range serverAddresses {
		line := fmt.Sprintf("serve --listen %s -p %d --scratch %s%s", address, d.port, d.scratch, d.flag)
		p, err := s.start(append(token, newHost()...), line)
		if err != nil {
			return d, err
		}
		d.servers = append(d.servers, &server{process: p, name: fmt.Sprintf("stride serve on %s at %s", name, address)})
	}
	return d, s.warmUp(d)
}

// warmUp runs every job once, so that the servers have opened all that they may keep.
func (s *soak) warmUp(d *device) (err error) {
	if err := s.checkServing(d); err != nil {
		return err
	}
	if d.jobs, err = s.timedJobs(d); err != nil {
		return err
	}
	time.Sleep(settleTime)
	for _, server := range d.servers {
		server.warm = server.usage()
	}
	return nil
}

// checkServing runs a test against each server, and waits for those that have yet to listen. With -R, a server
// loads librdmacm, which keeps the devices open.
func (s *soak) checkServing(d *device) error {
	for _, address := range serverAddresses {
		line := fmt.Sprintf("send bw -R -n 100 --no-save %s -p %d%s", address, d.port, d.flag)
		if _, err := s.runToEnd(append(token, d.clientEnv...), line); err != nil {
			return err
		}
	}
	return nil
}

// throughServers is the end of a command line that uses all the device's servers.
func (d *device) throughServers() string {
	return fmt.Sprintf(" --launch serve --hosts %s -p %d", strings.Join(serverAddresses, ","), d.port)
}

// checkLeaks ends the servers, and fails if they no longer serve or have kept anything.
func (s *soak) checkLeaks(d *device, idleGoroutines int) error {
	errs := []error{s.checkServing(d)}
	time.Sleep(settleTime)
	for _, server := range d.servers {
		errs = append(errs, server.checkLeaks(idleGoroutines))
	}
	left, err := os.ReadDir(d.scratch)
	if len(left) > 0 {
		err = fmt.Errorf("the servers on %s left %d scratch files, such as %s", d.name, len(left), left[0].Name())
	}
	return errors.Join(append(errs, err)...)
}

func (d *device) kill() {
	for _, server := range d.servers {
		server.kill()
	}
}
