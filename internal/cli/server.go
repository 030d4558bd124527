package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"strings"
	"sync"

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/alert"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/node"
	"github.com/sluice-engine/sluice/web"
	"github.com/sluice-engine/sluice/web/auth/sso"
	"github.com/sluice-engine/sluice/web/proxy"
)

// tokenVariable has no flag, because other users can read a command line.
const tokenVariable = "SLUICE_ADMIN_TOKEN"

func adminToken() string { return strings.TrimSpace(os.Getenv(tokenVariable)) }

// A server is the database, the engine and the console together, as both serve and demo run them.
type server struct {
	channels []*config.Channel
	listen   string
	basePath proxy.BasePath
	proxies  proxy.Trusted
	// certificate is nil for plain HTTP.
	certificate *tls.Config
	// oidc is nil without single sign-on.
	oidc *sso.Provider
	// data is where the private PostgreSQL lives, if there is no databaseURL.
	databaseURL, data string
	options           engine.Options
	alerts            alert.Options
	// connections limits those of the listener, and databaseConnections those of the working pool. 0 is the default.
	connections, databaseConnections uint16
	// started runs beside the engine once the console answers, and returns by the time ctx ends.
	started func(ctx context.Context, r running)
}

type running struct {
	url      string
	hasToken bool
	node     *node.Node
	web      *web.Server
}

// run starts the parts, beginning with those that fail soonest, and stops them in reverse order.
func (s server) run(ctx, hurry context.Context, p *process) (err error) {
	token := adminToken()
	listener, err := listen(s.listen)
	if err != nil {
		return err
	}
	defer listener.Close()
	socket := listener.(*net.TCPListener)
	if s.certificate != nil {
		listener = secureListener{tls.NewListener(listener, s.certificate)}
	}

	if s.databaseURL == "" {
		url, stop, startErr := privateDatabase(ctx, s.data, p.log)
		if startErr != nil {
			return unlessStopped(ctx, startErr)
		}
		defer func() { err = errors.Join(err, stop()) }()
		s.databaseURL = url
	}
	db, err := s.openDatabase(ctx, p, borrowedListener{listener, socket})
	if err != nil {
		return unlessStopped(ctx, err)
	}
	defer db.Close()

	s.options.Log = p.log
	s.options.Build = build()
	e, err := node.New(ctx, db, s.channels, s.options, s.alerts)
	if err != nil {
		return unlessStopped(ctx, err)
	}
	defer e.Close()

	connections := s.maxConnections()
	console := web.New(e, web.Options{
		Connections: connections, Token: token, OIDC: s.oidc, Log: e.Options().Log, BasePath: s.basePath, TrustedProxies: s.proxies,
	})
	stopServing := serveCapped(context.Background(), listener, console, connections, e.Options().Log)
	defer stopServing()

	var background sync.WaitGroup
	defer background.Wait()
	address := baseURL(listener) + string(s.basePath)
	background.Go(func() { s.started(ctx, running{url: address, hasToken: token != "", node: e, web: console}) })
	return e.Run(ctx, hurry)
}

func (s server) maxConnections() int { return cmp.Or(int(s.connections), web.DefaultConnections) }

// unlessStopped drops an error that a signal during the start has caused.
func unlessStopped(ctx context.Context, err error) error {
	select {
	case <-ctx.Done():
		return nil
	default:
		return err
	}
}
