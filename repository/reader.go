package repository

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// A Reader is one read-only connection, for reading stored messages. It runs one statement at a time, so it keeps no
// snapshot open. It is for use by one goroutine.
type Reader struct{ Conn *pgx.Conn }

// OpenReader connects to a database, and changes nothing there. The schema must have the version that this program
// knows.
func OpenReader(ctx context.Context, url string) (*Reader, error) {
	pool, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	config := pool.ConnConfig
	config.RuntimeParams["application_name"] = "sluice replay"
	schema, err := checkSchema(ctx, config)
	switch {
	case err != nil:
		return nil, err
	case schema.Found == 0:
		return nil, fmt.Errorf("the database at %s has no tables in the schema \"sluice\"; give the database that the server uses",
			address(config))
	case schema.Found != schema.Known:
		return nil, fmt.Errorf("the database at %s has the schema version %d, and this Sluice reads %d; "+
			"use the server's own version of Sluice, or run sluice migrate",
			address(config), schema.Found, schema.Known)
	}
	conn, err := connect(ctx, config, func() {})
	if err != nil {
		return nil, startError(config, err)
	}
	r := &Reader{conn}
	if _, err := conn.Exec(ctx, `SET default_transaction_read_only = on;`+plannerSettings); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// Close ends the connection.
func (r *Reader) Close() { Disconnect(r.Conn) }
