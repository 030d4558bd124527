// Package pgsocket lets the owner of a PostgreSQL pool close its connections at once.
package pgsocket

import (
	"context"
	"net"

	"github.com/jackc/pgx/v5/pgconn"
)

// DialUntil returns a dial function whose connections are closed when lifetime ends.
// Otherwise the driver waits for a long time to close a connection to a server that does not respond.
func DialUntil(lifetime context.Context, dial pgconn.DialFunc) pgconn.DialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		stop := context.AfterFunc(lifetime, cancel)
		defer stop()
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		stopWatching := context.AfterFunc(lifetime, func() { conn.Close() })
		return socket{conn, stopWatching}, nil
	}
}

type socket struct {
	net.Conn
	stopWatching func() bool
}

func (s socket) Close() error {
	s.stopWatching()
	return s.Conn.Close()
}
