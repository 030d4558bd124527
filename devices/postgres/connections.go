package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/network/pgsocket"
)

const connectTimeout = 10 * time.Second

// poolSettings returns the driver's settings for a device's url and password.
func poolSettings(url string, password devices.Secret, env devices.Env) (*pgxpool.Config, error) {
	settings, err := pgxpool.ParseConfig(url)
	if err != nil {
		// The driver's error quotes the URL, but the error that it wraps does not.
		return nil, fmt.Errorf("the url cannot be used: %w", cmp.Or(errors.Unwrap(err), errors.New("an option is not valid")))
	}
	conn := settings.ConnConfig
	conn.Password = cmp.Or(string(password), conn.Password)
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, connectTimeout)
	conn.RuntimeParams["application_name"] = cmp.Or(conn.RuntimeParams["application_name"], "sluice "+env.Channel+"/"+env.Device)
	conn.RuntimeParams["client_encoding"] = "UTF8"
	return settings, nil
}

// connections are a device's connections to its database.
type connections struct {
	pool *pgxpool.Pool
	// closeSockets closes every connection by force.
	closeSockets context.CancelFunc
}

// newConnections does not connect yet.
func newConnections(settings *pgxpool.Config) (connections, error) {
	socketCtx, closeSockets := context.WithCancel(context.Background())
	settings.ConnConfig.DialFunc = pgsocket.DialUntil(socketCtx, settings.ConnConfig.DialFunc)
	pool, err := pgxpool.NewWithConfig(socketCtx, settings)
	if err != nil {
		closeSockets()
		return connections{}, err
	}
	return connections{pool: pool, closeSockets: closeSockets}, nil
}

// Close closes every connection. It uses force if that takes more than a
// second.
func (c connections) Close() error {
	defer c.closeSockets()
	force := time.AfterFunc(time.Second, c.closeSockets)
	defer force.Stop()
	c.pool.Close()
	return nil
}
