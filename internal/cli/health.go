package cli

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/sluice-engine/sluice/internal/network/httpcall"
)

const healthTimeout = 5 * time.Second

// healthCommand is the health check of an image that has no shell and no curl.
type healthCommand struct {
	URL    string `default:"http://127.0.0.1:8080" help:"The server's address."`
	CAFile string `name:"ca-file" placeholder:"PATH" help:"A PEM file of the authorities to trust, in place of the system's."`
}

func (c *healthCommand) Run(p *process) error {
	base, err := serverAddress(c.URL)
	if err != nil {
		return err
	}
	transport, err := httpcall.NewTransport(httpcall.TLS{CAFile: c.CAFile})
	if err != nil {
		return err
	}
	defer transport.CloseIdleConnections()
	ctx, cancel := context.WithTimeout(context.Background(), healthTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, base+"/readyz", nil)
	if err != nil {
		return err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("the server at %s does not answer: %w", base, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the server at %s is not ready: it answers %s", base, response.Status)
	}
	_, err = fmt.Fprintln(p.stdout, "ready")
	return err
}
