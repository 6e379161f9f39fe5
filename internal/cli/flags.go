package cli

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"stride/internal/agent"
	"stride/internal/control"
	"stride/internal/host"
	"stride/internal/spec"
)

// The flags that several commands have are declared here, so that they read and parse alike.

// addSysfsFlag gives cmd --sysfs, and returns where it then reads the host's facts.
func addSysfsFlag(cmd *cobra.Command) *host.System {
	system := new(host.System)
	cmd.Flags().Func("sysfs", "read hardware facts from `DIR` in place of /sys", func(path string) error {
		if info, err := os.Stat(path); err != nil || !info.IsDir() {
			return errors.New("it is not a folder; name a copy of /sys, which holds class/infiniband")
		}
		system.Sysfs = path
		return nil
	})
	return system
}

func addPortFlag(cmd *cobra.Command) *int {
	port := control.DefaultPort
	const help = "control `PORT` (default 18515; a server takes any free one with 0)"
	cmd.Flags().FuncP("port", "p", help, func(text string) error {
		number, err := strconv.ParseUint(text, 10, 16)
		port = int(number)
		if err != nil {
			return errors.New("use a whole number from 0 to 65535")
		}
		return nil
	})
	return &port
}

// namedPort is a client's --port, or 0 if it was left out.
func namedPort(cmd *cobra.Command, port *int) int {
	if !cmd.Flags().Changed("port") {
		return 0
	}
	return *port
}

// addCapFlags gives a server's command the bounds on what a client may ask for.
func addCapFlags(cmd *cobra.Command) *agent.Caps {
	caps := new(agent.DefaultCaps())
	const memoryHelp = "as a server, refuse tests that need more than `SIZE` (default: a quarter of the host's)"
	cmd.Flags().Func("max-memory", memoryHelp, func(text string) (err error) {
		caps.Bytes, err = spec.ParseBytes(text)
		if err != nil || caps.Bytes == 0 {
			return errors.New("use a size such as 512M or 8G")
		}
		return nil
	})
	const qpsHelp = "as a server, refuse tests that need more than `N` QPs (default 65536)"
	cmd.Flags().Func("max-qps", qpsHelp, func(text string) (err error) {
		caps.QPs, err = strconv.Atoi(text)
		if err != nil || caps.QPs < 1 || caps.QPs > spec.MaxQPs {
			return fmt.Errorf("use a whole number from 1 to %d", spec.MaxQPs)
		}
		return nil
	})
	return caps
}

func addTokenFlag(cmd *cobra.Command, path *string) {
	cmd.Flags().StringVar(path, "token-file", "",
		"read the shared token from `FILE`, in place of "+control.TokenVariable)
}

// addListenFlag gives cmd --listen. What it leaves out is zero: any address, and the command's usual port.
func addListenFlag(cmd *cobra.Command, at *netip.AddrPort) {
	const help = "listen on this `ADDRESS`: IP, IP:PORT or :PORT (default: all of this host's)"
	cmd.Flags().Func("listen", help, func(text string) (err error) {
		if address, err := netip.ParseAddr(text); err == nil {
			*at = netip.AddrPortFrom(address, 0)
			return nil
		}
		if port, err := strconv.ParseUint(strings.TrimPrefix(text, ":"), 10, 16); err == nil {
			*at = netip.AddrPortFrom(netip.Addr{}, uint16(port))
			return nil
		}
		*at, err = netip.ParseAddrPort(text)
		if err != nil {
			return errors.New("use an IP address of this host, with or without a port")
		}
		return nil
	})
}

// addWaitFlag gives cmd --wait, whose default is what wait holds.
func addWaitFlag(cmd *cobra.Command, wait *time.Duration, shortest time.Duration) {
	help := fmt.Sprintf("`TIME` to wait for the other end to be there (default %gs)", wait.Seconds())
	cmd.Flags().Func("wait", help, func(text string) (err error) {
		*wait, err = spec.ParseTime(text)
		if err != nil || *wait < shortest {
			return errors.New("use a time such as 10, 500ms or 2m")
		}
		return nil
	})
}

func addDryRunFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("dry-run", false, "show what would run, and run nothing")
}

func addForceFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("force", false, "replace one of that name")
}

func addStrictFlag(cmd *cobra.Command, strict *bool) {
	cmd.Flags().BoolVar(strict, "strict", false, "exit 3 on a warning too, not only on a failure")
}

func addCrossRailFlag(cmd *cobra.Command, cross *bool) {
	cmd.Flags().BoolVar(cross, "cross-rail", false, "also test pairs of ports that are on different rails")
}

func parsePercent(text string) (float64, error) {
	number, marked := strings.CutSuffix(strings.TrimSpace(text), "%")
	value, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	inRange := value >= 0 && value < 100
	ambiguous := !marked && value > 0 && value < 1 // a bare 0.05 may mean 5%
	if err != nil || !inRange || ambiguous {
		return 0, errors.New("give a percentage from 0 to below 100, such as 5% or 0.5%")
	}
	return value, nil
}

// completeWith offers words as the values of a flag.
func completeWith(cmd *cobra.Command, flag string, words []string) {
	// This fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp))
}
