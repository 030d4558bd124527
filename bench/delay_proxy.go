package main

import (
	"bytes"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// chunksInFlight is how many reads a connection can have on their way in one direction. It is far more than
// arrive within a delay, so it does not limit the bandwidth.
const chunksInFlight = 4096

// A delayProxy relays connections to a database, as a long network path does. Each byte arrives a fixed time
// after it was sent, however many bytes are ahead of it.
type delayProxy struct {
	// url reaches the database through the proxy.
	url    string
	oneWay atomic.Int64
}

// A chunk is the result of one read, and the time at which to pass it on.
type chunk struct {
	data []byte
	due  time.Time
}

// newDelayProxy listens on loopback, at first without a delay. Its cleanup waits until its clients have disconnected.
func newDelayProxy(r *rig, databaseURL string) (*delayProxy, error) {
	config, err := pgconn.ParseConfig(databaseURL)
	if err != nil {
		return nil, err
	}
	address, err := url.Parse(databaseURL)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	query := address.Query()
	query.Del("host")
	query.Del("port")
	address.RawQuery = query.Encode()
	address.Host = listener.Addr().String()
	p := &delayProxy{url: address.String()}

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
	r.onCleanup(func() error {
		defer relays.Wait()
		return listener.Close()
	})
	return p, nil
}

// setRoundTrip sets the delay of both directions together, also for open connections.
func (p *delayProxy) setRoundTrip(d time.Duration) { p.oneWay.Store(int64(d / 2)) }

func (p *delayProxy) relay(client net.Conn, config *pgconn.Config) {
	network, address := pgconn.NetworkAddress(config.Host, config.Port)
	server, err := net.Dial(network, address)
	if err != nil {
		client.Close()
		return
	}
	var requests sync.WaitGroup
	requests.Go(func() { p.forward(client, server) })
	p.forward(server, client)
	requests.Wait()
}

// forward copies one direction until its sender ends, and then closes the receiver.
func (p *delayProxy) forward(from, to net.Conn) {
	chunks := make(chan chunk, chunksInFlight)
	var writer sync.WaitGroup
	writer.Go(func() {
		defer to.Close()
		for c := range chunks {
			time.Sleep(time.Until(c.due))
			_, _ = to.Write(c.data) // the other direction finds a broken connection, and ends this one
		}
	})
	defer writer.Wait()
	defer close(chunks)
	buffer := make([]byte, 256<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		chunks <- chunk{bytes.Clone(buffer[:n]), time.Now().Add(time.Duration(p.oneWay.Load()))}
	}
}
