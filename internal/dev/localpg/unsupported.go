//go:build !unix

package localpg

import (
	"context"
	"fmt"
	"runtime"
)

func start(context.Context, Options) (*Server, error) {
	return nil, fmt.Errorf("there is none on %s: install PostgreSQL 15 or later and give its address with --database-url", runtime.GOOS)
}

// Find reports that dir has no cluster.
func Find(string) (url string, exists bool) { return "", false }
