package schema_test

import (
	"bytes"
	"io"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"stride/internal/cli"
)

func stride(t *testing.T, wantExit int, line string) string {
	t.Helper()
	var out, messages strings.Builder
	if exit := cli.Main(t.Context(), strings.Fields("stride "+line), &out, &messages); exit != wantExit {
		t.Fatalf("%s: exit %d: %s", line, exit, &messages)
	}
	return out.String()
}

func decode(t *testing.T, text io.Reader) any {
	t.Helper()
	value, err := jsonschema.UnmarshalJSON(text)
	if err != nil {
		t.Fatal(err)
	}
	return value
}

// anotherServer starts a server that is not stride's, and returns the arguments that reach it.
func anotherServer(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_, _ = io.WriteString(conn, strings.Repeat("220 ready\r\n", 100))
			_, _ = io.Copy(io.Discard, conn)
			_ = conn.Close()
		}
	}()
	return strings.Replace(listener.Addr().String(), ":", " -p ", 1)
}

// compiled is a schema as the binary prints it.
func compiled(t *testing.T, name string) *jsonschema.Schema {
	t.Helper()
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	err := compiler.AddResource("schema.json", decode(t, strings.NewReader(stride(t, 0, "report --schema "+name))))
	if err != nil {
		t.Fatal(err)
	}
	return compiler.MustCompile("schema.json")
}

func TestRealResultsFitTheSchema(t *testing.T) {
	t.Setenv("XDG_DATA_HOME", t.TempDir())
	t.Chdir(t.TempDir())
	schema := compiled(t, "")

	const here = " --loopback -d soft0 --label nightly --format json"
	for line, exit := range map[string]int{
		"write bw -s 64,4K -b -q 2 -D 50ms --interval 10ms --min-bw 1Tb/s" + here: 3,
		"send lat -n 20 --verify --repeat 2" + here:                               0,
		"read lat -n 1" + here:                               0,
		"read bw -d soft0 --format json " + anotherServer(t): 1,
	} {
		text := stride(t, exit, line)
		if err := schema.Validate(decode(t, strings.NewReader(text))); err != nil {
			t.Errorf("%s: %v", line, err)
		}
		spoiled := strings.Replace(text, `"status": "`, `"status": "not `, 1)
		if schema.Validate(decode(t, strings.NewReader(spoiled))) == nil {
			t.Errorf("%s: the schema takes any status", line)
		}
	}

	stride(t, 0, "report nightly --out report.html")
	if page, err := os.ReadFile("report.html"); err != nil || !bytes.Contains(page, []byte("Bandwidth against size")) {
		t.Errorf("the report of those runs: %v, %s", err, page)
	}
}
