package cli

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/internal/network/httpcall"
	"github.com/sluice-engine/sluice/web/apitype"
)

// callTimeout is the time limit of a request that transfers no file.
const callTimeout = time.Minute

// serverFlags say where a running server is. The token has no flag, because other users can read a command line.
type serverFlags struct {
	URL    string `group:"Server" default:"http://127.0.0.1:8080" help:"The server's address. Its API token is read from SLUICE_TOKEN, or else SLUICE_ADMIN_TOKEN."`
	CAFile string `group:"Server" name:"ca-file" placeholder:"PATH" help:"A PEM file of the authorities to trust, in place of the system's."`
}

// A client calls a server's API. It follows no redirect, so the token goes to that server alone.
type client struct {
	base, token string
	transport   httpcall.Transport
}

// serverAddress checks the value of --url, and returns it ready for a path.
func serverAddress(flag string) (string, error) {
	base, err := url.Parse(flag)
	if err != nil || !isServerURL(base) {
		return "", errors.New("give --url as the server's address, such as https://sluice.example.com, with no password or query")
	}
	return strings.TrimRight(base.String(), "/"), nil
}

func isServerURL(u *url.URL) bool {
	isHTTP := u.Scheme == "http" || u.Scheme == "https"
	return isHTTP && u.Host != "" && u.User == nil && u.RawQuery == ""
}

// connect calls run with a client. A signal ends its context.
func (f serverFlags) connect(run func(context.Context, *client) error) error {
	base, err := serverAddress(f.URL)
	if err != nil {
		return err
	}
	c := &client{base: base}
	c.token = strings.TrimSpace(cmp.Or(os.Getenv("SLUICE_TOKEN"), adminToken()))
	if c.token == "" {
		return errors.New("set SLUICE_TOKEN to an API token, or SLUICE_ADMIN_TOKEN to the server's; " +
			"make a token on the console's account page, or with: sluice user token USER NAME")
	}
	if c.transport, err = httpcall.NewTransport(httpcall.TLS{CAFile: f.CAFile}); err != nil {
		return err
	}
	defer c.transport.CloseIdleConnections()
	ctx, stop := signalContext()
	defer stop()
	return run(ctx, c)
}

// An apiError is an error response of the server.
type apiError struct{ apitype.Problem }

func (r apiError) Error() string { return printable(r.Detail) }

// send returns a successful response, whose body the caller closes. A request with a body is a POST.
func (c *client) send(ctx context.Context, path string, body io.Reader, header http.Header) (*http.Response, error) {
	method := http.MethodGet
	if body != nil {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, c.base+"/api/v1"+path, body)
	if err != nil {
		return nil, err
	}
	if header != nil {
		request.Header = header
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	response, err := c.transport.RoundTrip(request)
	switch {
	case errors.As(err, new(x509.UnknownAuthorityError)):
		return nil, fmt.Errorf("the certificate of %s is from an unknown authority; name its CA with --ca-file", c.base)
	case err != nil:
		return nil, fmt.Errorf("the server at %s did not answer: %w", c.base, cmp.Or(context.Cause(ctx), err))
	case response.StatusCode < http.StatusMultipleChoices:
		return response, nil
	}
	defer response.Body.Close()
	var refused apiError
	err = json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&refused)
	switch {
	case response.StatusCode == http.StatusUnauthorized:
		detail := c.base + " does not accept the token; check SLUICE_TOKEN, or else SLUICE_ADMIN_TOKEN, and that its owner is not disabled or suspended"
		return nil, apiError{apitype.Problem{Detail: detail}}
	case err != nil || refused.Detail == "":
		return nil, fmt.Errorf("%s answered with the status %d, and the response is not from Sluice; check --url and any proxy", c.base,
			response.StatusCode)
	}
	return nil, refused
}

// call is send for a response in JSON.
func (c *client) call(ctx context.Context, path string, body io.Reader, header http.Header, into any) error {
	response, err := c.send(ctx, path, body, header)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if err := json.NewDecoder(response.Body).Decode(into); err != nil {
		return fmt.Errorf("the answer of %s cannot be read: %w", c.base, err)
	}
	return nil
}

func (c *client) get(ctx context.Context, path string, query url.Values, into any) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return c.call(ctx, path+"?"+query.Encode(), nil, nil, into)
}

func (c *client) post(ctx context.Context, path string, request, into any) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	return c.call(ctx, path, bytes.NewReader(body), jsonContent(), into)
}

func jsonContent() http.Header { return http.Header{"Content-Type": {"application/json"}} }
