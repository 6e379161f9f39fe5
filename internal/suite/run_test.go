package suite

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"stride/internal/pair"
	"stride/internal/result"
	"stride/internal/spec"
)

// dyingServer fails the test named bad, and is gone from the one named fatal on.
type dyingServer struct {
	Runner
	asked []string
	lost  error
}

func (s *dyingServer) Lost() error { return s.lost }

func (s *dyingServer) Run(_ context.Context, rec *result.Recorder, test pair.Test) (err error) {
	s.asked = append(s.asked, test.Name)
	rec.StartTest(result.Test{Name: test.Name})
	if test.Name == "fatal" {
		s.lost = errors.New("gone")
	}
	switch {
	case s.lost != nil:
		err = fmt.Errorf("server: %w", s.lost)
	case test.Name == "bad":
		err = errors.New("unsupported")
	default:
		return nil
	}
	rec.EndTest(result.Test{Name: test.Name}, result.Failed, err)
	return err
}

func TestALostServerEndsTheSuiteWithOneError(t *testing.T) {
	s, err := Parse(
		"f",
		[]byte("test: write bw\ntests: {once: {repeats: 1}, early: {}, bad: {repeats: 1}, fatal: {}, late: {}}"),
	)
	if err != nil {
		t.Fatal(err)
	}
	plan, _ := pairPlan(s, spec.Spec{})
	server := &dyingServer{}
	rec := &result.Recorder{Run: result.New("")}
	err = plan.Run(t.Context(), server, rec)
	got := fmt.Sprint(server.asked, err)
	for _, test := range rec.Run.Tests {
		got += strings.TrimSpace(fmt.Sprint("| ", test.Name, " ", test.Status, " ", test.Error))
	}
	const want = "[once early bad fatal] 3 of 5 tests could not finish: server: gone| once ok| early failed server: gone" +
		"| bad failed unsupported| fatal failed server: gone| late failed server: gone"
	if got != want {
		t.Errorf("got %s", got)
	}
}
