package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"

	"stride/internal/monitor"
	"stride/test/leafspine"
)

const (
	// settleTime is how long a monitor watches a healthy fabric before the fault, and faultTime how long it must
	// then keep to its verdict.
	settleTime = 20 * time.Second
	faultTime  = 15 * time.Second
	// giveUpTime is how long a fault may take to be named, or to clear.
	giveUpTime = 2 * time.Minute
)

// monitorRow is one kind of fault, on the shapes and places of a scan's row.
type monitorRow struct {
	scanRow
	target time.Duration
}

func init() {
	const dead, lossy = 15 * time.Second, time.Minute
	for _, r := range []struct {
		name, title string
		monitorRow
	}{
		{"uplink-dead", "One uplink dropping everything", monitorRow{
			scanRow{faults: "loss:LEAF-SPINE:100", blamed: "LEAF-SPINE"}, dead,
		}},
		{"uplink-lossy", "One uplink losing 2%", monitorRow{
			scanRow{faults: "loss:LEAF-SPINE:2", blamed: "LEAF-SPINE"}, lossy,
		}},
		{"host-dead", "One host's cable dropping everything", monitorRow{
			scanRow{faults: "loss:HOST:100", blamed: "HOST"}, dead,
		}},
		{"host-lossy", "One host's cable losing 2%", monitorRow{scanRow{faults: "loss:HOST:2", blamed: "HOST"}, lossy}},
	} {
		register(row{name: "monitor/" + r.name, title: r.title, monitor: &r.monitorRow})
	}
	register(row{name: soakRow, title: "A healthy fabric under load"})
}

// session is a shell on a fabric's login node, with a monitor in its background.
type session struct {
	input io.WriteCloser
	// events holds the monitor's lines, and replies the shell's.
	events  chan monitor.Event
	replies chan string
	ended   <-chan struct{}
	close   func()
}

func (b *rig) startMonitor(c scanCase) (*session, error) {
	ctx, cancel := context.WithCancel(b.ctx)
	shell, err := leafspine.Fabric{Shape: c.Shape}.Command(ctx, b.dir, "bash")
	if err != nil {
		cancel()
		return nil, err
	}
	s := &session{events: make(chan monitor.Event, 1024), replies: make(chan string, 1024), ended: ctx.Done()}
	s.input, _ = shell.StdinPipe() // these fail only after Start
	output, _ := shell.StdoutPipe()
	shell.Stderr = os.Stderr
	if err := shell.Start(); err != nil {
		cancel()
		return nil, err
	}
	s.close = func() {
		cancel()
		_ = shell.Wait() // it was killed
	}
	go s.read(output)
	_, err = s.run(fmt.Sprintf("stride=%s hosts='node[1-%d]'; "+
		`"$stride" fabric monitor --hosts "$hosts" -d soft0 --format json </dev/null & monitor=$!`,
		shellescape.Quote(b.stride), c.hosts))
	if err != nil {
		s.close()
	}
	return s, err
}

func (s *session) read(output io.Reader) {
	defer close(s.replies)
	for lines := bufio.NewScanner(output); lines.Scan(); {
		var event monitor.Event
		if json.Unmarshal(lines.Bytes(), &event) == nil {
			s.events <- event
		} else {
			s.replies <- lines.Text()
		}
	}
}

// run gives the lines that a command prints.
func (s *session) run(command string) (lines []string, err error) {
	if _, err := fmt.Fprintf(s.input, "%s\necho \"status $?\"\n", command); err != nil {
		return nil, err
	}
	for line := range s.replies {
		switch status, isLast := strings.CutPrefix(line, "status "); {
		case !isLast:
			lines = append(lines, line)
		case status == "0":
			return lines, nil
		default:
			return nil, fmt.Errorf("%s: exit %s", command, status)
		}
	}
	return nil, errors.New("the fabric has ended")
}

// monitorScore is how a row's runs went.
type monitorScore struct {
	runs, right, innocent int
	// named and cleared hold the seconds from the command that made the fault, and from the one that mended it.
	named, cleared []float64
}

// await gives the seconds until an event of the wanted part, or 0. Any other event is wrong.
func (s *session) await(since time.Time, wait time.Duration, want string) (seconds float64, wrong []monitor.Event) {
	timeout := time.After(wait)
	for {
		select {
		case <-s.ended:
			return 0, wrong
		case event := <-s.events:
			if fmt.Sprint(event.Change, " ", leafspine.Blames(event.Fault)) == want {
				return event.Time.Sub(since).Seconds(), wrong
			}
			wrong = append(wrong, event)
		case <-timeout:
			return 0, wrong
		}
	}
}

func (b *rig) monitorOnce(c scanCase, score *monitorScore) error {
	s, err := b.startMonitor(c)
	if err != nil {
		return err
	}
	defer s.close()
	var wrong []monitor.Event
	var seconds []float64
	for _, stage := range []struct {
		calm         time.Duration
		faults, want string
	}{{settleTime, c.Faults, "begin "}, {faultTime, "", "end "}} {
		_, early := s.await(time.Now(), stage.calm, "")
		changed := time.Now()
		if _, err := s.run("leafspine set " + stage.faults + " </dev/null"); err != nil {
			return err
		}
		took, others := s.await(changed, giveUpTime, stage.want+c.blamed[0])
		wrong = slices.Concat(wrong, early, others)
		seconds = append(seconds, took)
	}
	_, late := s.await(time.Now(), faultTime, "")
	wrong = append(wrong, late...)
	fmt.Fprintf(os.Stderr, "%+v: named after %.1f s, cleared after %.1f s\n", c.Fabric, seconds[0], seconds[1])
	for _, event := range wrong {
		fmt.Fprintln(os.Stderr, "  wrong:", event)
	}
	score.add(c, seconds[0], seconds[1], wrong)
	return nil
}

func (s *monitorScore) add(c scanCase, named, cleared float64, wrong []monitor.Event) {
	s.runs++
	if slices.ContainsFunc(wrong, func(e monitor.Event) bool { return leafspine.Blames(e.Fault) != c.blamed[0] }) {
		s.innocent++
	}
	if named > 0 && cleared > 0 && wrong == nil {
		s.right++
		s.named = append(s.named, named)
		s.cleared = append(s.cleared, cleared)
	}
}

func (s *monitorScore) cells(target time.Duration) string {
	counts := fmt.Sprintf("%d of %d | %d", s.right, s.runs, s.innocent)
	if s.right == 0 {
		return counts + " | | | | **missed**"
	}
	verdict := "met"
	if s.right < s.runs || slices.Max(s.named) > target.Seconds() {
		verdict = "**missed**"
	}
	return fmt.Sprintf("%s | %.1f s | %.1f s | %.1f s | %s",
		counts, summarise(s.named).Center, slices.Max(s.named), slices.Max(s.cleared), verdict)
}

// monitor runs each row so many times, and prints their table.
func (b *rig) monitor(w io.Writer, rows []row, runs int) error {
	fmt.Fprintln(w, "| Fault | Right | Named an innocent part | Median time | Longest | Longest to clear | |")
	fmt.Fprintln(w, "|---|--:|--:|--:|--:|--:|---|")
	for _, r := range rows {
		var score monitorScore
		for run := range runs {
			if err := b.monitorOnce(r.monitor.caseOf(run), &score); err != nil {
				return fmt.Errorf("%s: %w", r.name, err)
			}
		}
		fmt.Fprintf(w, "| %s | %s |\n", r.title, score.cells(r.monitor.target))
	}
	return nil
}
