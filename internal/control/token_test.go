package control

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

func freshHome(t *testing.T) string {
	dir := t.TempDir()
	t.Setenv("XDG_CONFIG_HOME", dir)
	t.Setenv(TokenVariable, "")
	return dir
}

func TestDefaultTokenIsCreatedOnceAndPrivate(t *testing.T) {
	dir := freshHome(t)
	if token, err := ClientToken(""); err != nil || token != (Token{}) {
		t.Fatalf("before any server ran, a client has %+v, %v", token, err)
	}
	var servers sync.WaitGroup
	tokens := make([]Token, 8)
	for i := range tokens {
		servers.Go(func() { tokens[i], _ = ServerToken("") })
	}
	servers.Wait()
	client, err := ClientToken("")
	must(t, err)
	for _, token := range tokens {
		if token.Secret != client.Secret || len(token.Secret) < 26 || client.Named {
			t.Errorf("a server has %+v and the client %+v", token, client)
		}
	}
	info, err := os.Stat(filepath.Join(dir, "stride", "token"))
	must(t, err)
	if info.Mode() != 0o600 {
		t.Errorf("the mode is %v", info.Mode())
	}
	if token, err := NamedToken(""); err != nil || token.Secret != "" {
		t.Errorf("a one-shot server took up %+v, %v", token, err)
	}
}

func TestTokenFileAsPeopleSaveIt(t *testing.T) {
	path := filepath.Join(freshHome(t), "token")
	t.Setenv(TokenVariable, "from-the-environment")
	const secret = "0123456789abcdef"
	utf16 := "\xff\xfe" + strings.Join(strings.Split(secret+"\r\n", ""), "\x00") + "\x00"
	for text, refusal := range map[string]string{
		secret: "", "\uFEFF" + secret + "\r\n": "", "\n " + secret + " \n\n": "", utf16: "",
		secret[1:] + " \n": "at least 16", strings.Repeat("é", 15): "at least 16",
		"\r\n": "holds no token", "abc\ndef": "one line", strings.Repeat("a", 5000): "4096",
	} {
		must(t, os.WriteFile(path, []byte(text), 0o600))
		token, err := ClientToken(path)
		if refusal == "" && (err != nil || token.Secret != secret || !token.Named) {
			t.Errorf("%q gave %+v, %v", text, token, err)
		}
		if refusal != "" && (err == nil || !strings.Contains(err.Error(), refusal)) {
			t.Errorf("%.20q gave %v, want %q", text, err, refusal)
		}
	}
	_, err := ClientToken(path + "-missing")
	wantError(t, err, fs.ErrNotExist)
	if token, err := ServerToken(""); err != nil || token.Secret != "from-the-environment" {
		t.Errorf("the environment gave %+v, %v", token, err)
	}
}
