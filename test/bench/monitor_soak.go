package main

import (
	"fmt"
	"io"
	"time"
)

const (
	soakRow = "monitor/soak"
	// soakParts is how many times the agents are measured.
	soakParts = 6
	// soakLoad keeps a tenth of every host's cable busy, with flows between all of them.
	soakLoad = `"$stride" fabric run --hosts "$hosts" -d soft0 --pattern all-to-all --rate 20Mb/s --events --no-save`
	// ticksPerSecond is Linux's USER_HZ.
	ticksPerSecond = 100
)

// usage is the CPU time of some processes together, and the memory of the largest.
type usage struct {
	processes          int
	seconds, megabytes float64
}

func (s *session) usageOf(pids string) (u usage, err error) {
	lines, err := s.run(`for p in ` + pids + `; do echo $(cut -d' ' -f14,15 /proc/$p/stat) ` +
		`$(awk '/^VmRSS/ {print $2}' /proc/$p/status); done`)
	if err != nil {
		return u, err
	}
	for _, line := range lines {
		var user, system, kilobytes float64
		if _, err := fmt.Sscan(line, &user, &system, &kilobytes); err != nil {
			return u, fmt.Errorf("a process of the monitor has ended: %w", err)
		}
		u.processes++
		u.seconds += (user + system) / ticksPerSecond
		u.megabytes = max(u.megabytes, kilobytes*1024/1e6)
	}
	return u, nil
}

// soak watches a healthy fabric under load, and prints what was raised and what the watching cost.
func (b *rig) soak(w io.Writer, length time.Duration) error {
	s, err := b.startMonitor(new(scanRow).caseOf(0))
	if err != nil {
		return err
	}
	defer s.close()
	_, raised := s.await(time.Now(), settleTime, "")
	_, err = s.run(fmt.Sprintf(`agents=$(pgrep -f '^[^ ]*stride[^ ]* fabric agent'); %s -D %v </dev/null >&2 & load=$!`,
		soakLoad, length))
	if err != nil {
		return err
	}
	fmt.Fprintln(w, "| Until | Faults raised | An agent's CPU | Its memory | The coordinator's CPU | Its memory |")
	fmt.Fprintln(w, "|--:|--:|--:|--:|--:|--:|")
	var before [2]usage
	for part := range soakParts + 1 {
		began := time.Now()
		if part > 0 {
			_, events := s.await(began, length/soakParts, "")
			raised = append(raised, events...)
		}
		row := fmt.Sprintf("| %v | %d |", time.Duration(part)*length/soakParts, len(raised))
		for i, pids := range []string{"$agents", "$monitor"} {
			u, err := s.usageOf(pids)
			if err != nil {
				return err
			}
			share := (u.seconds - before[i].seconds) / float64(u.processes) / time.Since(began).Seconds()
			row += fmt.Sprintf(" %.2f%% | %.1f MB |", 100*share, u.megabytes)
			before[i] = u
		}
		if part > 0 {
			fmt.Fprintln(w, row)
		}
	}
	for _, event := range raised {
		fmt.Fprintln(w, "\n**missed**:", event)
	}
	_, err = s.run("wait $load && kill $monitor && wait $monitor")
	return err
}
