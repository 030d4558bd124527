package sqs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go/logging"

	"github.com/sluice-engine/sluice/devices"
)

const (
	// idleConnections is above any likely number of lanes. With the SDK's default
	// of 10, additional lanes would open a new connection for each message.
	idleConnections = 256
	// defaultCallTimeout limits one call. A long poll gets its wait in addition.
	defaultCallTimeout = 10 * time.Second
	// renewalMargin is how long before they expire a role's credentials are
	// renewed.
	renewalMargin      = time.Minute
	defaultSessionName = "sluice"
)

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
	api *sqs.Client
	// config is for creating clients of other AWS services, with the same
	// credentials and HTTP connections.
	config    aws.Config
	transport *http.Transport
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
		c.session.transport.CloseIdleConnections()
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
	// The SDK applies AWS_CA_BUNDLE only to its own type of HTTP client. So give
	// it such a client here, and take the transport from it afterwards.
	cfg, err := config.LoadDefaultConfig(ctx,
		config.WithHTTPClient(awshttp.NewBuildableClient()),
		config.WithRegion(cmp.Or(c.target.Region, c.target.urlRegion())),
		config.WithSharedConfigProfile(c.target.Profile),
		config.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, fmt.Errorf("the AWS settings cannot be loaded (%w); check the profile, and the AWS_ variables and files", err)
	}
	found := sqs.NewFromConfig(cfg).Options()
	endpoint, region, err := c.target.route(aws.ToString(found.BaseEndpoint), found.Region)
	if err != nil {
		return nil, err
	}

	s := &session{location: "in " + region}
	s.transport = found.HTTPClient.(*awshttp.BuildableClient).GetTransport()
	s.transport.MaxIdleConns = idleConnections
	s.transport.MaxIdleConnsPerHost = idleConnections
	cfg.Region = region
	cfg.HTTPClient = plainTransport{s.transport}
	// The callers retry. The SDK's retryer is not used, because it gives up when
	// its retry quota is spent.
	cfg.Retryer = func() aws.Retryer { return aws.NopRetryer{} }
	cfg.RetryMaxAttempts = 0
	if c.target.RoleARN != "" {
		cfg.Credentials = c.assumeRole(cfg)
	}
	s.config = cfg
	s.api = sqs.NewFromConfig(cfg, func(o *sqs.Options) {
		if endpoint != "" {
			o.BaseEndpoint = &endpoint
			s.location = "at " + endpoint
		}
		preferEndpoint(o.BaseEndpoint, &o.EndpointOptions.UseFIPSEndpoint, &o.EndpointOptions.UseDualStackEndpoint)
	})
	c.session = s
	return s, nil
}

// preferEndpoint turns the FIPS and dual-stack options off if an endpoint is
// set. They only select among AWS's host names, and the SDK rejects them
// together with an endpoint.
func preferEndpoint(endpoint *string, fips *aws.FIPSEndpointState, dualStack *aws.DualStackEndpointState) {
	if endpoint != nil {
		*fips = aws.FIPSEndpointStateDisabled
		*dualStack = aws.DualStackEndpointStateDisabled
	}
}

// assumeRole returns a provider of the role's credentials. It calls STS with
// the credentials in cfg.
func (c *connection) assumeRole(cfg aws.Config) aws.CredentialsProvider {
	api := sts.NewFromConfig(cfg, func(o *sts.Options) {
		preferEndpoint(o.BaseEndpoint, &o.EndpointOptions.UseFIPSEndpoint, &o.EndpointOptions.UseDualStackEndpoint)
	})
	role := stscreds.NewAssumeRoleProvider(api, c.target.RoleARN, func(o *stscreds.AssumeRoleOptions) {
		o.RoleSessionName = cmp.Or(c.target.RoleSessionName, defaultSessionName)
		o.ExternalID = optional(string(c.target.ExternalID))
	})
	// The cache ignores the caller's deadline, and all callers wait for its one
	// request. So that request needs its own time-out.
	bounded := aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) {
		ctx, cancel := context.WithTimeout(ctx, c.callTimeout)
		defer cancel()
		return role.Retrieve(ctx)
	})
	return aws.NewCredentialsCache(bounded, func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = renewalMargin })
}

// plainTransport sends the SDK's requests, and follows no redirect.
type plainTransport struct{ transport *http.Transport }

// Do hides the request body's WriteTo method. The SDK closes the body as soon
// as the reply begins. net/http may still be checking that it has sent
// everything. It would then get an error from WriteTo, and drop the connection
// together with the reply.
func (p plainTransport) Do(r *http.Request) (*http.Response, error) {
	if r.ContentLength > 0 {
		r.Body = struct{ io.ReadCloser }{r.Body}
	}
	return p.transport.RoundTrip(r)
}
