//go:build cgo

package calnic_test

import (
	"context"
	"os"
	"strings"
	"testing"

	"stride/test/duet"
)

type failureCase struct {
	args, settings string
	patterns       []string
}

func (c failureCase) name() string { return caseName(c.args, c.settings) }

func TestDataThatIsCheckedIsCopiedPastThePayloadLimit(t *testing.T) {
	t.Parallel()
	h := newHosts(t, "PAYLOAD=64")
	for _, verb := range []string{"write", "read", "send"} {
		h.succeed(verb + " bw -s 4K -n 40 -t 4 --verify")
	}
}

func TestVerifyCatchesDamage(t *testing.T) {
	var cases []failureCase
	for _, verb := range []string{"send", "write", "read"} {
		for damage, offset := range map[string]string{"corrupt": "777", "stale": "777", "drop": "0"} {
			// By message 150 every slot has been used, so stale data looks plausible.
			cases = append(
				cases,
				failureCase{
					verb + " bw",
					"client:DAMAGE=" + damage,
					[]string{`verify failed on QP 1, message \d+, offset ` + offset + `\b`},
				},
			)
		}
	}
	each(t, cases, func(t *testing.T, c failureCase) {
		h := newHosts(t, "client:FAULT_QP=1 client:DAMAGE_AT=150 client:DAMAGE_OFFSET=777 "+c.settings)
		h.fail(c.args+" -s 1K -q 2 -t 16 -r 32 -n 300 --verify", c.patterns...)
	})
}

func TestFailuresExplainThemselves(t *testing.T) {
	// A short QP timeout saves waiting for retries.
	const quick = " -n 1000 -u 8 --retries 1"
	each(t, []failureCase{
		{
			"write bw -q 2 -n 1000",
			"client:FAULT_QP=1 client:ERROR_AT=50 client:ERROR=10",
			[]string{`QP 1`, `REM_ACCESS_ERR, vendor code 0xca`},
		},
		{"send lat -n 1000", "server:ERROR_AT=5 server:ERROR=4", []string{`server`, `LOC_PROT_ERR`}},
		{"write bw -D 20", "PAYLOAD=0 server:DOWN_AT=500", []string{`server`, `calnic0 port 1`, `PORT_ERR`}},
		{"read bw -D 20", "PAYLOAD=0 client:DOWN_AT=500", []string{`client`, `calnic0 port 1`, `PORT_ERR`}},
		{
			"write bw -s 1M",
			"server:MEMLOCK=65536",
			[]string{`server`, `\d{7} bytes|\d MiB`, `65536|64 KiB`, `ulimit -l`},
		},
		{
			"write bw",
			"client:GIDS=v1/198.18.0.2 server:GIDS=198.18.0.1",
			[]string{`RoCE v1`, `RoCE v2`, `same RoCE version`},
		},
		{
			"write bw",
			"client:GIDS=2001:db8::2 server:GIDS=198.18.0.1",
			[]string{`2001:db8::2`, `198.18.0.1`, `address family`},
		},
		{"write bw", "client:LINK=ib", []string{`InfiniBand`, `RoCE`, `cannot connect`}},
		{"write bw" + quick, "client:DROP=out", []string{`from [^;]*client[^;]* to [^;]*server[^;]* is dropped`}},
		{"write bw" + quick, "server:DROP=out", []string{`from [^;]*server[^;]* to [^;]*client[^;]* is dropped`}},
		{
			"send bw --timeout 1s",
			"RETRY_FOREVER=1 server:DROP=in",
			[]string{`stood still`, `from [^;]*client[^;]* to [^;]*server[^;]* is dropped`},
		},
		{
			"write bw" + quick,
			"server:MAX_PACKET=1400",
			[]string{`largest size that passes is 1400 bytes`, `MTU is 4096 on the client and 4096 on the server`},
		},
	}, func(t *testing.T, c failureCase) {
		if said := newHosts(t, c.settings).fail(c.args, c.patterns...); strings.Contains(said, "FLUSH") {
			t.Errorf("a flush was reported in place of its cause: %s", said)
		}
	})
}

// With a device that cannot be used, neither end waits for the other, and soft0 is no way out.
func TestUnusableDeviceIsRefusedAtOnce(t *testing.T) {
	each(t, []failureCase{
		{"write bw -p 0", "STATE=down", []string{`calnic0 port 1 is DOWN`}},
		{"write bw --loopback", "OPEN_ERRNO=13", []string{`calnic0 cannot be opened`, `permission denied`}},
		{"write bw --loopback", "GIDS=-,fe80::", []string{`GID table of calnic0 port 1 is empty`, `pod`}},
	}, func(t *testing.T, c failureCase) {
		h := newHosts(t, c.settings)
		words, env := h.asStride(c.args)
		ctx, cancel := context.WithTimeout(t.Context(), runTimeout)
		defer cancel()
		cmd := h.client.Command(ctx, os.Args[0], words...)
		cmd.Env = append(cmd.Env, env...)
		h.failed("process", duet.One(cmd), c.patterns)
	})
}
