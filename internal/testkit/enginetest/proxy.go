package enginetest

import (
	"bytes"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// A Proxy relays connections between a node and its database, and injects network faults. For example, it can
// cut a connection after the server has committed and before the client gets the reply. It runs one goroutine
// that accepts connections, and two for each connection. The cleanup of the test waits for them.
type Proxy struct {
	// URL reaches the database through the proxy.
	URL          string
	toLose, lost atomic.Int32
	copies       atomic.Int32
	silent       atomic.Bool
	delay        atomic.Int64
	cut          atomic.Pointer[cut]
	partition    partition
}

// A cut waits for a request that contains its marker.
type cut struct {
	marker      []byte
	afterCommit bool
}

// readyForQuery ends the server's reply once a transaction is over.
const readyForQuery = "Z\x00\x00\x00\x05I"

// CopyEnd is a marker for the end of the data of a binary COPY: its trailer, and the message CopyDone.
const CopyEnd = "\xff\xffc\x00\x00\x00\x04"

// NewProxy listens on loopback until the test ends.
func NewProxy(t testing.TB, databaseURL string) *Proxy {
	t.Helper()
	config, err := pgconn.ParseConfig(databaseURL)
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	proxyURL := url.URL{
		Scheme:   "postgres",
		User:     url.User(config.User),
		Host:     listener.Addr().String(),
		Path:     config.Database,
		RawQuery: "sslmode=disable",
	}
	p := &Proxy{URL: proxyURL.String()}
	var relays sync.WaitGroup
	relays.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			relays.Go(func() { p.relay(client, config) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		p.Heal()
		relays.Wait()
	})
	return p
}

// LoseNextReply cuts the next connection on which the server answers.
func (p *Proxy) LoseNextReply() { p.toLose.Store(1) }

// Silence drops every reply from now on, and leaves the connections open.
func (p *Proxy) Silence() { p.silent.Store(true) }

// CutRequest cuts the next connection that carries a request with marker in it. The cut comes before the
// server gets the request or, with afterCommit, once the server has committed it.
func (p *Proxy) CutRequest(marker string, afterCommit bool) {
	p.cut.Store(&cut{[]byte(marker), afterCommit})
}

// CancelCuts cancels a LoseNextReply or a CutRequest that has not taken effect yet.
func (p *Proxy) CancelCuts() {
	p.toLose.Store(0)
	p.cut.Store(nil)
}

// SetDelay makes everything that passes from now on take that much longer, in each direction.
func (p *Proxy) SetDelay(delay time.Duration) { p.delay.Store(int64(delay)) }

// read returns what comes next from one side, as soon as no partition blocks it.
func (p *Proxy) read(from net.Conn, buffer []byte) ([]byte, error) {
	n, err := from.Read(buffer)
	p.partition.wait()
	time.Sleep(time.Duration(p.delay.Load()))
	return buffer[:n], err
}

// forward passes requests on. It sets doomed before it sends one whose reply must be lost.
func (p *Proxy) forward(client, server net.Conn, dropReply *atomic.Bool) {
	defer server.Close()
	buffer := make([]byte, 32<<10)
	for {
		request, err := p.read(client, buffer)
		if bytes.Contains(request, []byte("COPY sluice.message ")) {
			p.copies.Add(1)
		}
		if c := p.takeCut(request); c != nil {
			if !c.afterCommit {
				p.lost.Add(1)
				return
			}
			dropReply.Store(true)
		}
		commit := len(request) - syncLength
		if commit > 0 && p.partition.trigger(request) {
			_, _ = server.Write(request[:commit]) // the next write fails too
			request = request[commit:]
			p.partition.wait()
		}
		_, writeErr := server.Write(request)
		if err != nil || writeErr != nil {
			return
		}
	}
}

// takeCut removes and returns the pending cut if request contains its marker. Only one connection gets it.
func (p *Proxy) takeCut(request []byte) *cut {
	c := p.cut.Load()
	if c == nil || !bytes.Contains(request, c.marker) {
		return nil
	}
	if !p.cut.CompareAndSwap(c, nil) {
		return nil
	}
	return c
}

// Lost counts the requests and replies that were lost.
func (p *Proxy) Lost() int { return int(p.lost.Load()) }

// Copies counts the requests that store messages by COPY.
func (p *Proxy) Copies() int { return int(p.copies.Load()) }

func (p *Proxy) relay(client net.Conn, config *pgconn.Config) {
	defer client.Close()
	network, address := pgconn.NetworkAddress(config.Host, config.Port)
	server, err := net.Dial(network, address)
	if err != nil {
		return
	}
	var forward sync.WaitGroup
	var dropReply atomic.Bool
	forward.Go(func() { p.forward(client, server, &dropReply) })
	buffer := make([]byte, 32<<10)
	for {
		reply, err := p.read(server, buffer)
		if p.silent.Load() {
			break
		}
		if err == nil && dropReply.Load() && !bytes.HasSuffix(reply, []byte(readyForQuery)) {
			continue
		}
		if err == nil && (dropReply.Load() || p.toLose.CompareAndSwap(1, 0)) {
			p.lost.Add(1)
			break
		}
		_, writeErr := client.Write(reply)
		if err != nil || writeErr != nil {
			break
		}
	}
	if !p.silent.Load() {
		client.Close()
	}
	forward.Wait()
}
