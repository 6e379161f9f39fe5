package perftest

import (
	"fmt"
	"strings"

	"stride/internal/host"
)

// counters are those that --report-counters names, as paths below a port's folder in sysfs.
type counters struct {
	system host.System
	names  []string
	device string
	port   int
	last   []uint64
}

// open takes a port's first reading.
func (c *counters) open(device string, port int) error {
	c.device = device
	c.port = port
	c.last = make([]uint64, len(c.names))
	_, err := c.changes()
	return err
}

// changes gives perftest's lines for how far each counter has risen since the last reading.
func (c *counters) changes() (string, error) {
	if len(c.names) == 0 {
		return "", nil
	}
	var text strings.Builder
	for i, name := range c.names {
		value, known := c.system.PortCounter(c.device, c.port, name)
		if !known {
			return "", fmt.Errorf("--report-counters: port %d of %s has no counter %q; "+
				"name files below its folder in sysfs, such as counters/port_xmit_data", c.port, c.device, name)
		}
		fmt.Fprintf(&text, "\t%s=%d\n", name, value-c.last[i])
		c.last[i] = value
	}
	return text.String() + "\n", nil
}
