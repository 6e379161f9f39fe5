package agent

import (
	"sync"

	"stride/internal/devices"
	"stride/internal/rdma"
)

// faultBacklog is how many unread faults a user of a device keeps. The first explains a failure, and
// the rest follow from it.
const faultBacklog = 64

// deviceCache opens each device once for all the sessions on it, and closes it after the last.
type deviceCache struct {
	mu sync.Mutex
	// open leaves out a device that has failed or was removed, so that its next user opens it again.
	open map[string]*sharedDevice
	// kept holds a use of each device that stays open as long as the connection.
	kept map[*sharedDevice]*deviceUse
}

type sharedDevice struct {
	name   string
	device rdma.Device
	uses   map[*deviceUse]bool
	closed chan struct{}
}

// deviceUse is one user's hold on a device. Each user sees every fault from when it began.
type deviceUse struct {
	*sharedDevice
	cache  *deviceCache
	faults chan *rdma.AsyncError
}

// use holds a device until release.
func (c *deviceCache) use(name string) (*deviceUse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.useLocked(name)
}

// keep holds a device until closeKept, since a scan opens new ranks on it for every round.
func (c *deviceCache) keep(name string) (rdma.Device, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if use := c.kept[c.open[name]]; use != nil {
		return use.device, nil
	}
	use, err := c.useLocked(name)
	if err != nil {
		return nil, err
	}
	c.kept[use.sharedDevice] = use
	return use.device, nil
}

func (c *deviceCache) useLocked(name string) (*deviceUse, error) {
	if c.open == nil {
		c.open = map[string]*sharedDevice{}
		c.kept = map[*sharedDevice]*deviceUse{}
	}
	shared := c.open[name]
	if shared == nil {
		device, err := devices.Open(name)
		if err != nil {
			return nil, err
		}
		shared = &sharedDevice{name: name, device: device, uses: map[*deviceUse]bool{}, closed: make(chan struct{})}
		c.open[name] = shared
		go c.forwardFaults(shared, device.Faults())
	}
	use := &deviceUse{sharedDevice: shared, cache: c, faults: make(chan *rdma.AsyncError, faultBacklog)}
	shared.uses[use] = true
	return use, nil
}

func (c *deviceCache) forwardFaults(shared *sharedDevice, faults <-chan *rdma.AsyncError) {
	for {
		select {
		case <-shared.closed:
			return
		case fault, open := <-faults:
			if !open {
				return
			}
			c.deliver(shared, fault)
		}
	}
}

func (c *deviceCache) deliver(shared *sharedDevice, fault *rdma.AsyncError) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if fault.Event == rdma.DeviceFatal {
		c.forget(shared)
	}
	for use := range shared.uses {
		if len(use.faults) < faultBacklog {
			use.faults <- fault
		}
	}
}

func (c *deviceCache) forget(shared *sharedDevice) {
	if c.open[shared.name] == shared {
		delete(c.open, shared.name)
	}
}

func (use *deviceUse) release() error {
	c := use.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(use.uses, use)
	if len(use.uses) > 0 {
		return nil
	}
	c.forget(use.sharedDevice)
	close(use.closed)
	return use.device.Close()
}

// closeKept is for the end of the connection, when no call is under way and nobody is left to tell of an error.
func (c *deviceCache) closeKept() {
	for _, use := range c.kept {
		_ = use.release()
	}
}
