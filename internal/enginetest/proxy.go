package enginetest

import (
	"io"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
)

// A Proxy stands between a node and its database, and can cut a connection
// after the server has done its work and before the client hears of it.
type Proxy struct {
	// URL reaches the database through the proxy.
	URL          string
	toLose, lost atomic.Int32
	silent       atomic.Bool
}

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
	through := url.URL{Scheme: "postgres", User: url.User(config.User), Host: listener.Addr().String(), Path: config.Database, RawQuery: "sslmode=disable"}
	p := &Proxy{URL: through.String()}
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
		relays.Wait()
	})
	return p
}

// LoseNextReply cuts the next connection on which the server answers.
func (p *Proxy) LoseNextReply() { p.toLose.Store(1) }

// Silence swallows every reply from now on, and leaves the connections open.
func (p *Proxy) Silence() { p.silent.Store(true) }

// Mend takes back a LoseNextReply that has not struck.
func (p *Proxy) Mend() { p.toLose.Store(0) }

// Lost counts the replies that were lost.
func (p *Proxy) Lost() int { return int(p.lost.Load()) }

func (p *Proxy) relay(client net.Conn, config *pgconn.Config) {
	defer client.Close()
	network, address := pgconn.NetworkAddress(config.Host, config.Port)
	server, err := net.Dial(network, address)
	if err != nil {
		return
	}
	var forward sync.WaitGroup
	forward.Go(func() {
		_, _ = io.Copy(server, client) // either end closing is the normal way out
		server.Close()
	})
	for buffer := make([]byte, 32<<10); ; {
		n, err := server.Read(buffer)
		if p.silent.Load() {
			break
		}
		if err == nil && p.toLose.CompareAndSwap(1, 0) {
			p.lost.Add(1)
			break
		}
		if _, writeErr := client.Write(buffer[:n]); err != nil || writeErr != nil {
			break
		}
	}
	if !p.silent.Load() {
		client.Close()
	}
	forward.Wait()
}
