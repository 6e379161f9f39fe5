package control

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"stride/internal/textfile"
)

// TokenVariable is the environment variable that can hold a token.
const TokenVariable = "STRIDE_TOKEN"

const (
	// minTokenLength is in characters. A false server gets one proof, and can test guesses against it offline.
	minTokenLength = 16
	maxTokenBytes  = 4096
)

// Token is a shared secret and where it came from. The zero Token is none.
type Token struct {
	Secret string
	// Origin is the file's path, or TokenVariable.
	Origin string
	// Named is false for the default file, which is there whether or not the user wants it used.
	Named bool
	// Created says that the file did not exist before.
	Created bool
}

// NamedToken returns the token in file or else in TokenVariable, or none. It suits a one-shot server.
func NamedToken(file string) (Token, error) {
	if file != "" {
		secret, err := readToken(file)
		return Token{Secret: secret, Origin: file, Named: true}, err
	}
	text := os.Getenv(TokenVariable)
	if text == "" {
		return Token{}, nil
	}
	// `STRIDE_TOKEN=$(cat FILE)` keeps a file's byte order mark.
	secret, err := parseToken(TokenVariable, strings.TrimPrefix(text, "\uFEFF"))
	return Token{Secret: secret, Origin: TokenVariable, Named: true}, err
}

// ClientToken is NamedToken, or else the token in the default file if that exists.
func ClientToken(file string) (Token, error) {
	token, err := NamedToken(file)
	if err != nil || token.Named {
		return token, err
	}
	path, err := defaultTokenFile()
	if err != nil {
		return Token{}, nil //nolint:nilerr // A user with no home folder has no default token.
	}
	secret, err := readToken(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return Token{}, nil
	}
	return Token{Secret: secret, Origin: path}, err
}

// ServerToken is NamedToken, or else the token in the default file. It creates a file that is missing.
func ServerToken(file string) (Token, error) {
	if file == "" && os.Getenv(TokenVariable) != "" {
		return NamedToken("")
	}
	token := Token{Origin: file, Named: file != ""}
	var err error
	if !token.Named {
		token.Origin, err = defaultTokenFile()
		if err != nil {
			return Token{}, fmt.Errorf("%w; name a token with --token-file or %s", err, TokenVariable)
		}
	}
	if _, err := os.Stat(token.Origin); errors.Is(err, fs.ErrNotExist) {
		token.Created, err = createToken(token.Origin)
		if err != nil {
			return Token{}, fmt.Errorf("cannot create the token file %s (%w); "+
				"name another with --token-file, or set %s", token.Origin, err, TokenVariable)
		}
	}
	token.Secret, err = readToken(token.Origin)
	return token, err
}

// NewSecret returns a random token of at least 128 bits.
func NewSecret() string { return rand.Text() }

func defaultTokenFile() (string, error) {
	dir, err := textfile.ConfigDir()
	return filepath.Join(dir, "token"), err
}

// createToken links a finished file into place, so that servers which start at once on a shared
// home folder all end up with the same token.
func createToken(path string) (created bool, err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return false, err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".token-*") // mode 0600
	if err != nil {
		return false, err
	}
	defer func() { _ = os.Remove(draft.Name()) }()
	_, err = draft.WriteString(NewSecret() + "\n")
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return false, err
	}
	err = os.Link(draft.Name(), path)
	if errors.Is(err, fs.ErrExist) {
		return false, nil
	}
	return err == nil, err
}

func readToken(path string) (string, error) {
	text, err := textfile.Read(path, textfile.Token)
	if err != nil {
		return "", fmt.Errorf("reading the token: %w", err)
	}
	return parseToken(path, string(text))
}

// parseToken never quotes the text, which may be the secret.
func parseToken(origin, text string) (string, error) {
	secret := strings.TrimSpace(text)
	switch {
	case secret == "":
		return "", fmt.Errorf("%s holds no token; copy the one that `stride serve` made", origin)
	case len(secret) > maxTokenBytes || strings.Contains(secret, "\n"):
		return "", fmt.Errorf("%s is not a token, which is one line of at most %d bytes", origin, maxTokenBytes)
	case utf8.RuneCountInString(secret) < minTokenLength:
		return "", fmt.Errorf("the token in %s is short enough to guess; use at least %d random characters, "+
			"or remove it and let `stride serve` make one", origin, minTokenLength)
	}
	return secret, nil
}
