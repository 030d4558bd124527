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
	// idleConnections is above any likely number of lanes. With the SDK's 10,
	// further lanes would shake hands anew for each message.
	idleConnections = 256
	// defaultPatience is how long a call may take, beyond a long poll's wait.
	defaultPatience = 10 * time.Second
	// renewalMargin is how long before their end a role's credentials are renewed.
	renewalMargin      = time.Minute
	defaultSessionName = "sluice"
)

// A link is a device's way to AWS: one endpoint, one set of credentials and one
// pool of connections, which the clients of all its queues share.
type link struct {
	// target is the device's queue, or any one of those that it may choose.
	target   Target
	patience time.Duration
	// outside takes the place of AWS in a rehearsal.
	outside devices.Outside

	mu      sync.Mutex
	session *session // nil until the first call
}

// A session is the SDK, set up from the settings and the environment.
type session struct {
	api *sqs.Client
	// config makes clients of other services, with the same credentials and connections.
	config    aws.Config
	transport *http.Transport
	// place names the endpoint or the region, for the operator.
	place string
}

func newLink(t Target) *link { return &link{target: t, patience: defaultPatience} }

// Close drops the session and its idle connections. A later call makes a new one.
func (l *link) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.session != nil {
		l.session.transport.CloseIdleConnections()
		l.session = nil
	}
	return nil
}

// connect is put off until the first call, since loading the SDK's settings
// may use the network, and may fail for a reason that mends.
func (l *link) connect(ctx context.Context) (*session, error) {
	if l.outside != nil {
		return nil, errors.New("a rehearsal makes no call to AWS")
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.session != nil {
		return l.session, nil
	}
	// The SDK applies AWS_CA_BUNDLE to its own type of HTTP client only, so it
	// gets one, and ours is made from that one's transport afterwards.
	cfg, err := config.LoadDefaultConfig(ctx,
		config.WithHTTPClient(awshttp.NewBuildableClient()),
		config.WithRegion(cmp.Or(l.target.Region, l.target.urlRegion())),
		config.WithSharedConfigProfile(l.target.Profile),
		config.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, fmt.Errorf("the AWS settings cannot be loaded (%w); check the profile, and the AWS_ variables and files", err)
	}
	found := sqs.NewFromConfig(cfg).Options()
	endpoint, region, err := l.target.route(aws.ToString(found.BaseEndpoint), found.Region)
	if err != nil {
		return nil, err
	}

	s := &session{place: "in " + region}
	s.transport = found.HTTPClient.(*awshttp.BuildableClient).GetTransport()
	s.transport.MaxIdleConns, s.transport.MaxIdleConnsPerHost = idleConnections, idleConnections
	cfg.Region, cfg.HTTPClient = region, plainTransport{s.transport}
	// The callers retry, with a backoff that has no budget to run out of.
	cfg.Retryer = func() aws.Retryer { return aws.NopRetryer{} }
	cfg.RetryMaxAttempts = 0
	if l.target.RoleARN != "" {
		cfg.Credentials = l.assumeRole(cfg)
	}
	s.config = cfg
	s.api = sqs.NewFromConfig(cfg, func(o *sqs.Options) {
		if endpoint != "" {
			o.BaseEndpoint, s.place = &endpoint, "at "+endpoint
		}
		preferEndpoint(o.BaseEndpoint, &o.EndpointOptions.UseFIPSEndpoint, &o.EndpointOptions.UseDualStackEndpoint)
	})
	l.session = s
	return s, nil
}

// preferEndpoint turns the FIPS and dual-stack options off if an endpoint is named.
// They only choose among AWS's host names, and the SDK refuses them beside an endpoint.
func preferEndpoint(endpoint *string, fips *aws.FIPSEndpointState, dualStack *aws.DualStackEndpointState) {
	if endpoint != nil {
		*fips, *dualStack = aws.FIPSEndpointStateDisabled, aws.DualStackEndpointStateDisabled
	}
}

// assumeRole returns the credentials of the device's role, which it gets with those of cfg.
func (l *link) assumeRole(cfg aws.Config) aws.CredentialsProvider {
	api := sts.NewFromConfig(cfg, func(o *sts.Options) {
		preferEndpoint(o.BaseEndpoint, &o.EndpointOptions.UseFIPSEndpoint, &o.EndpointOptions.UseDualStackEndpoint)
	})
	role := stscreds.NewAssumeRoleProvider(api, l.target.RoleARN, func(o *stscreds.AssumeRoleOptions) {
		o.RoleSessionName = cmp.Or(l.target.RoleSessionName, defaultSessionName)
		o.ExternalID = optional(string(l.target.ExternalID))
	})
	// The cache drops the caller's deadline, and all callers wait for its one request.
	bounded := aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) {
		ctx, cancel := context.WithTimeout(ctx, l.patience)
		defer cancel()
		return role.Retrieve(ctx)
	})
	return aws.NewCredentialsCache(bounded, func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = renewalMargin })
}

// plainTransport sends the SDK's requests, and follows no redirect.
type plainTransport struct{ transport *http.Transport }

// Do hides the request body's WriteTo. The SDK closes the body once a reply
// begins; net/http, still making sure that it has sent everything, then gets an
// error from WriteTo and drops the connection with the reply on it.
func (p plainTransport) Do(r *http.Request) (*http.Response, error) {
	if r.ContentLength > 0 {
		r.Body = struct{ io.ReadCloser }{r.Body}
	}
	return p.transport.RoundTrip(r)
}
