package localpg

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"sync"
)

// Options configure a private server.
type Options struct {
	// Dir is the data folder, and is made if it is missing. The cluster goes in
	// a subfolder, so Dir keeps its owner and mode and may contain other files.
	Dir string
	// Settings are name=value pairs for the server, such as "max_connections=200".
	// They cannot change where it listens.
	Settings []string
	// Log reports the steps that can take a while. It may be nil.
	Log *slog.Logger
}

// A Server is a running private PostgreSQL.
type Server struct {
	// URL connects as the superuser. It is the same at every start on one Dir.
	URL string

	done <-chan struct{}
	stop func() error
}

// Start makes the cluster if there is none, and returns once it accepts
// queries. ctx bounds the start only: the server runs until [Server.Close].
func Start(ctx context.Context, o Options) (*Server, error) {
	if o.Dir == "" {
		return nil, errors.New("start the private PostgreSQL: no data folder was given")
	}
	if o.Log == nil {
		o.Log = slog.New(slog.DiscardHandler)
	}
	s, err := start(ctx, o)
	if err != nil {
		return nil, fmt.Errorf("start the private PostgreSQL: %w", err)
	}
	s.stop = sync.OnceValue(s.stop)
	return s, nil
}

// Done is closed when the server has exited, whether or not it was asked to.
func (s *Server) Done() <-chan struct{} { return s.done }

// Close shuts the server down, waits for it, and frees the folder for another
// owner. It reports an unclean exit, and may be called more than once.
func (s *Server) Close() error { return s.stop() }

// DefaultDir returns Sluice's data folder: /var/lib/sluice for root, and one
// in the user's data folder for anyone else. It does not make the folder.
func DefaultDir() (string, error) {
	return defaultDir(runtime.GOOS, os.Geteuid(), os.Getenv)
}

func defaultDir(goos string, uid int, getenv func(string) string) (string, error) {
	variable := "HOME"
	below := ".local/share"
	switch {
	case uid == 0:
		return "/var/lib/sluice", nil
	case goos == "windows":
		variable = "LOCALAPPDATA"
		below = ""
	case filepath.IsAbs(getenv("XDG_DATA_HOME")):
		variable = "XDG_DATA_HOME"
		below = ""
	case goos == "darwin":
		below = "Library/Application Support"
	}
	base := getenv(variable)
	if base == "" {
		return "", fmt.Errorf("find the data folder: %s is not set; name a folder with --data", variable)
	}
	return filepath.Join(base, below, "sluice"), nil
}
