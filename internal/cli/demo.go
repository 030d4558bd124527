package cli

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"

	"github.com/sluice-engine/sluice/channels"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/dev/demo"
	"github.com/sluice-engine/sluice/internal/dev/localpg"
	"github.com/sluice-engine/sluice/internal/record/account"
)

type demoCommand struct {
	Listen string `default:"127.0.0.1:8080" placeholder:"ADDR" help:"The address of the API and the console (${default})."`
	Data   string `placeholder:"DIR" help:"The folder for the demo's PostgreSQL and the files that it writes."`
	proxyFlags
	logFlags
}

func (c *demoCommand) Run(p *process) error {
	flushLog := c.startLog(p)
	defer flushLog()
	if c.Data == "" {
		dir, err := localpg.DefaultDir()
		if err != nil {
			return err
		}
		c.Data = filepath.Join(dir, "demo")
	}
	if err := demo.UseDummyAWSSettings(); err != nil {
		return err
	}
	return p.untilSignal(func(ctx, hurry context.Context) error { return c.run(ctx, hurry, p) })
}

func (c *demoCommand) run(ctx, hurry context.Context, p *process) error {
	basePath, proxies, err := c.parseProxyFlags()
	if err != nil {
		return err
	}
	sqs, err := demo.NewSQS()
	if err != nil {
		return err
	}
	env := map[string]string{"OUT_DIR": filepath.Join(c.Data, "out")}
	for name, handler := range map[string]http.Handler{"SQS_ENDPOINT": sqs, "ERP_URL": demo.NewPartner()} {
		listener, err := listen("127.0.0.1:0")
		if err != nil {
			return err
		}
		// Long polls end with ctx, so the stop need not wait for them.
		stopServing := serveHTTP(ctx, listener, handler, p.log)
		defer stopServing()
		env[name] = baseURL(listener)
	}
	lab, err := listen("127.0.0.1:0")
	if err != nil {
		return err
	}
	defer lab.Close()
	go demo.ServeLab(lab)
	env["LAB_ADDR"] = lab.Addr().String()
	if env["ADT_ADDR"], err = freeAddress(); err != nil {
		return err
	}
	if err := demo.LeaveDeadLetters(ctx, env["SQS_ENDPOINT"]); err != nil {
		return err
	}
	// The machine's own variables are left out, so that none can point a channel elsewhere.
	loader := config.Loader{Kinds: p.kinds, Env: func(name string) (string, bool) {
		value, ok := env[name]
		return value, ok
	}}
	examples, findings := loader.LoadFS(channels.Files)
	if err := report(p.stderr, findings); err != nil {
		return err
	}
	return server{
		channels: examples, listen: c.Listen, data: c.Data, options: engine.Options{Node: "demo"},
		basePath: basePath, proxies: proxies,
		started: func(ctx context.Context, r running) {
			fmt.Fprintf(p.stdout, "The Sluice demo is running. This link signs you in:\n\n    %s%s\n\nIts data is in %s. Ctrl-C stops it.\n",
				r.url, r.web.SignInPath(), c.Data)
			err := demo.Traffic(ctx, r.node.As(account.Viewer).Inspector, env["SQS_ENDPOINT"], env["ADT_ADDR"])
			if err != nil && ctx.Err() == nil {
				r.node.Options().Log.Error("the sample traffic has stopped", "error", err)
			}
		},
	}.run(ctx, hurry, p)
}

// freeAddress returns an address on loopback that a channel can listen on.
func freeAddress() (string, error) {
	listener, err := listen("127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}
