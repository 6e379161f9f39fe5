package control

import (
	"errors"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"
)

// serverWith starts a server that holds a token, or an open one. For "down", its port is closed again.
func serverWith(t *testing.T, token string) string {
	t.Helper()
	listener, err := Listen("127.0.0.1:0", ListenOptions{Token: token})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	if token == "down" {
		_ = listener.Close()
	}
	return listener.Addr().String()
}

func TestAClientFindsTheServiceOrTheServerBesideIt(t *testing.T) {
	named := DialOptions{Token: "ours", ServiceFirst: true}
	found := DialOptions{Token: "ours", AllowOpen: true}
	for name, c := range map[string]struct {
		usual, service string
		client         DialOptions
		want           string
	}{
		"only the service":                       {"down", "ours", named, "service"},
		"only the service, by the default token": {"down", "ours", found, "service"},
		"only an open service":                   {"down", "", DialOptions{}, "service"},
		"no service":                             {"ours", "down", named, "usual"},
		"both":                                   {"ours", "ours", named, "service"},
		"a one-shot server beside the service":   {"", "ours", found, "usual"},
		"the service has another token":          {"ours", "theirs", named, "usual"},
		"another user's server":                  {"theirs", "ours", found, "service"},
		"the wrong token":                        {"down", "theirs", named, "hold different tokens"},
		"no token":                               {"down", "ours", DialOptions{}, "the client has none"},
		"neither":                                {"down", "down", named, "no server listens"},
	} {
		t.Run(name, func(t *testing.T) {
			servers := map[string]string{"usual": serverWith(t, c.usual), "service": serverWith(t, c.service)}
			conn, err := dialEither(t.Context(), servers["usual"], servers["service"], c.client)
			if err != nil {
				if servers[c.want] != "" || !strings.Contains(err.Error(), c.want) {
					t.Fatalf("got %v, want %s", err, c.want)
				}
				return
			}
			defer func() { _ = conn.Close() }()
			if got := conn.RemoteAddr().String(); got != servers[c.want] {
				t.Errorf("reached %s, want %s of %v", got, c.want, servers)
			}
		})
	}
}

// perftest's server ends with an error when anything but its own client connects.
func TestAClientOfTheServiceLeavesTheUsualPortAlone(t *testing.T) {
	perftest, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = perftest.Close() }()
	options := DialOptions{Token: "ours", ServiceFirst: true}
	conn, err := dialEither(t.Context(), perftest.Addr().String(), serverWith(t, "ours"), options)
	if err != nil {
		t.Fatal(err)
	}
	_ = conn.Close()
	_ = perftest.SetDeadline(time.Now().Add(20 * time.Millisecond))
	if _, err := perftest.Accept(); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the usual port got a connection: %v", err)
	}
}

func TestAWaitingClientIsToldWhyTheServiceRefused(t *testing.T) {
	var told error
	options := DialOptions{Wait: time.Second, Waiting: func(refusal error) { told = refusal }}
	_, err := dialEither(t.Context(), serverWith(t, "down"), serverWith(t, "ours"), options)
	if !errors.Is(told, ErrToken) || !errors.Is(err, ErrToken) {
		t.Errorf("was told %v, and got %v", told, err)
	}
}

func TestThePackagedServiceListensWhereClientsLook(t *testing.T) {
	unit, err := os.ReadFile("../../packaging/stride-serve.service")
	if err != nil {
		t.Fatal(err)
	}
	// The site's own options come later, and so win.
	if want := " --port " + strconv.Itoa(ServicePort) + " $SERVE_OPTIONS\n"; !strings.Contains(string(unit), want) {
		t.Errorf("the unit lacks %q", want)
	}
}
