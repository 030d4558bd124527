package sqs

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/network/awsconfig"
)

// defaultCallTimeout limits one call. A long poll gets its wait in addition.
const defaultCallTimeout = 10 * time.Second

// A connection is a device's access to AWS: one endpoint, one set of
// credentials and one pool of HTTP connections. The clients of all the device's
// queues share it.
type connection struct {
	// target is the device's queue, or an example if the queue is a template.
	target      Target
	callTimeout time.Duration
	// outside replaces AWS in a rehearsal. Otherwise it is nil.
	outside devices.Outside

	mu      sync.Mutex
	session *session // nil until the first call
}

// A session is the SDK, set up from the settings and the environment.
type session struct {
	awsconfig.Session
	api *sqs.Client
	// location names the endpoint or the region in error messages.
	location string
}

func newConnection(t Target) *connection {
	return &connection{target: t, callTimeout: defaultCallTimeout}
}

// Close drops the session and its idle connections. A later call makes a new one.
func (c *connection) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.session != nil {
		c.session.Transport.CloseIdleConnections()
		c.session = nil
	}
	return nil
}

// connect returns the session, and creates it if necessary. That is not done
// when the device opens, because loading the SDK's settings may use the network
// and may fail temporarily.
func (c *connection) connect(ctx context.Context) (*session, error) {
	if c.outside != nil {
		return nil, errors.New("a rehearsal makes no call to AWS")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.session != nil {
		return c.session, nil
	}
	var endpoint string
	loaded, err := awsconfig.Load(ctx, awsconfig.Options{
		Identity:    c.target.Identity,
		Region:      cmp.Or(c.target.Region, c.target.urlRegion()),
		RoleTimeout: c.callTimeout,
		ChooseRegion: func(cfg aws.Config) (region string, err error) {
			found := sqs.NewFromConfig(cfg).Options()
			endpoint, region, err = c.target.route(aws.ToString(found.BaseEndpoint), found.Region)
			return region, err
		},
	})
	if err != nil {
		return nil, err
	}
	s := &session{Session: loaded, location: "in " + loaded.Config.Region}
	s.api = sqs.NewFromConfig(loaded.Config, func(o *sqs.Options) {
		if endpoint != "" {
			o.BaseEndpoint = &endpoint
			s.location = "at " + endpoint
		}
		awsconfig.PreferEndpoint(o.BaseEndpoint, &o.EndpointOptions.UseFIPSEndpoint, &o.EndpointOptions.UseDualStackEndpoint)
	})
	c.session = s
	return s, nil
}
