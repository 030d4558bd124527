// Package pgsocket lets the owner of a PostgreSQL pool cut its connections.
package pgsocket

import (
	"context"
	"net"

	"github.com/jackc/pgx/v5/pgconn"
)

// DialUntil returns a dial function whose connections are cut when life ends.
// The driver otherwise waits long for a silent server to say goodbye.
func DialUntil(life context.Context, dial pgconn.DialFunc) pgconn.DialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(life, cancel)()
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return socket{conn, context.AfterFunc(life, func() { conn.Close() })}, nil
	}
}

type socket struct {
	net.Conn
	forget func() bool
}

func (s socket) Close() error {
	s.forget()
	return s.Conn.Close()
}
