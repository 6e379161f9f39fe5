package control

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"
)

// handshakeTimeout bounds the hellos, TLS and the proofs together.
const handshakeTimeout = 8 * time.Second

// errHungUp is a peer that left without sending a byte, as a port scan does.
var errHungUp = errors.New("closed the connection before its hello")

var errWrongToken = fmt.Errorf("%w: the client and the server hold different tokens; "+
	"copy the server's token file to the client and name it with --token-file, or set STRIDE_TOKEN", ErrToken)

// A handshake's errors are predicates: the caller puts the peer's name in front.

func greetServer(socket net.Conn, own hello, token string) (*Conn, error) {
	if err := socket.SetDeadline(time.Now().Add(handshakeTimeout)); err != nil {
		return nil, errHungUp
	}
	if _, err := socket.Write(own.bytes()); err != nil {
		return nil, errHungUp
	}
	received, err := readHello(socket)
	if err != nil {
		return nil, err
	}
	peer, err := parseHello(received)
	if err != nil {
		return nil, err
	}
	if err := checkVersions(own, peer); err != nil {
		return nil, err
	}
	secure, err := needsProof(own, peer)
	if err != nil {
		return nil, err
	}
	if !secure {
		return newConn(socket, socket), nil
	}
	// The certificate is throw-away: the proof below is what identifies the server.
	session := tls.Client(socket, &tls.Config{MinVersion: tls.VersionTLS13, InsecureSkipVerify: true})
	proofs, err := newProofs(session, token, append(own.bytes(), received[:]...))
	if err != nil {
		return nil, err
	}
	if _, err := session.Write(proofs.client); err != nil {
		return nil, brokeOff(err)
	}
	if err := expectProof(session, proofs.server); err != nil {
		return nil, err
	}
	return newConn(socket, session), nil
}

func greetClient(socket net.Conn, own hello, token string, config *tls.Config) (*Conn, error) {
	if err := socket.SetDeadline(time.Now().Add(handshakeTimeout)); err != nil {
		return nil, errHungUp
	}
	received, err := readHello(socket)
	if err != nil {
		return nil, err
	}
	// Even a stranger gets an answer: it makes perftest stop with an error of its own.
	_, writeErr := socket.Write(own.bytes())
	peer, err := parseHello(received)
	if err != nil {
		return nil, err
	}
	if writeErr != nil {
		return nil, brokeOff(writeErr)
	}
	if err := checkVersions(own, peer); err != nil {
		return nil, err
	}
	secure, err := needsProof(peer, own)
	if err != nil {
		return nil, err
	}
	if !secure {
		return newConn(socket, socket), nil
	}
	session := tls.Server(socket, config)
	proofs, err := newProofs(session, token, append(received[:], own.bytes()...))
	if err != nil {
		return nil, err
	}
	// The client proves first, so a stranger learns nothing that it could test guesses against.
	if err := expectProof(session, proofs.client); err != nil {
		if errors.Is(err, ErrToken) {
			_, _ = session.Write(make([]byte, sha256.Size))
		}
		return nil, err
	}
	if _, err := session.Write(proofs.server); err != nil {
		return nil, brokeOff(err)
	}
	return newConn(socket, session), nil
}

func readHello(socket net.Conn) (received [helloSize]byte, err error) {
	n, err := io.ReadFull(socket, received[:])
	switch {
	case err == nil:
		return received, nil
	case n > 0:
		return received, fmt.Errorf("%w (it sent %+q); check the host and port", errNotStride, received[:n])
	case errors.Is(err, os.ErrDeadlineExceeded):
		return received, fmt.Errorf("sent no hello in %v: it is frozen, or is not stride; check the host and port",
			handshakeTimeout)
	}
	return received, errHungUp
}

func brokeOff(err error) error {
	return fmt.Errorf("broke off the handshake (%w); see its own output for the reason", err)
}

// proofs show that an end holds the token. They are bound to one TLS session and to the hellos
// before it, so they are useless to a relay, which has a different session with each end.
type proofs struct{ client, server []byte }

func newProofs(session *tls.Conn, token string, hellos []byte) (proofs, error) {
	if err := session.Handshake(); err != nil {
		return proofs{}, brokeOff(err)
	}
	state := session.ConnectionState()
	binding, err := state.ExportKeyingMaterial("EXPORTER-stride-token", hellos, sha256.Size)
	if err != nil {
		return proofs{}, brokeOff(err)
	}
	prove := func(role string) []byte {
		mac := hmac.New(sha256.New, []byte(token))
		mac.Write([]byte(role))
		mac.Write(binding)
		return mac.Sum(nil)
	}
	return proofs{client: prove("client"), server: prove("server")}, nil
}

func expectProof(session io.Reader, want []byte) error {
	got := make([]byte, len(want))
	if _, err := io.ReadFull(session, got); err != nil {
		return brokeOff(err)
	}
	if !hmac.Equal(got, want) {
		return errWrongToken
	}
	return nil
}

// throwAwayTLS returns a server configuration whose key lives only in this process.
func throwAwayTLS() (*tls.Config, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, fmt.Errorf("making a TLS key: %w", err)
	}
	template := &x509.Certificate{}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return nil, fmt.Errorf("making a TLS certificate: %w", err)
	}
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		SessionTicketsDisabled: true,
	}, nil
}
