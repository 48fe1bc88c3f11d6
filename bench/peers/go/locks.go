package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/go-redsync/redsync/v4"
	syncredis "github.com/go-redsync/redsync/v4/redis"
	syncgoredis "github.com/go-redsync/redsync/v4/redis/goredis/v9"
	syncrueidis "github.com/go-redsync/redsync/v4/redis/rueidis"
	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidiscompat"
	"github.com/redis/rueidis/rueidislock"
)

const lease = 30 * time.Second

var contenders = map[string]func(*job) func(name string) lock{
	"rueidislock": connectRueidislock,
	"redsync":     connectRedsync,
}

func tlsConfig(j *job) *tls.Config {
	if j.Store.Topology != "tls" {
		return nil
	}
	file := func(name string) string { return filepath.Join(j.Store.Certificates, name) }
	identity, err := tls.LoadX509KeyPair(file("client.crt"), file("client.key"))
	check(err)
	authority, err := os.ReadFile(file("ca.crt"))
	check(err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	return &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{identity}}
}

func rueidisOptions(j *job) rueidis.ClientOption {
	return rueidis.ClientOption{
		TLSConfig:         tlsConfig(j),
		InitAddress:       j.Store.Addresses,
		Sentinel:          rueidis.SentinelOption{MasterSet: j.Store.Service},
		PipelineMultiplex: -1, // One connection makes the largest batches.
	}
}

func connectRueidislock(j *job) func(string) lock {
	options := rueidisOptions(j)
	options.MaxFlushDelay = time.Duration(j.number("flush_us")) * time.Microsecond
	locker, err := rueidislock.NewLocker(rueidislock.LockerOption{
		ClientOption: options,
		KeyValidity:  lease,
		// The two settings that its manual recommends for one server.
		KeyMajority:    1,
		NoLoopTracking: true,
		// Also each attempt's timeout: the default of 20 ms would abandon attempts under load.
		TryNextAfter: 5 * time.Second,
	})
	check(err)
	return func(name string) lock {
		if j.Load.Shared {
			return func(body func()) {
				for !runUnlessStuck(locker, name, body) {
				}
			}
		}
		return func(body func()) {
			_, release, err := locker.WithContext(context.Background(), name)
			check(err)
			body()
			release()
		}
	}
}

// A waiter can miss the last release and never wake, so it asks again after a while.
func runUnlessStuck(locker rueidislock.Locker, name string, body func()) bool {
	waiting, giveUp := context.WithCancel(context.Background())
	defer giveUp()
	timer := time.AfterFunc(time.Second, giveUp)
	_, release, err := locker.WithContext(waiting, name)
	inTime := timer.Stop()
	if inTime {
		check(err)
		body()
	}
	if err == nil {
		release()
	}
	return inTime
}

func redsyncPool(j *job) syncredis.Pool {
	if j.Settings["driver"] == "rueidis" {
		options := rueidisOptions(j)
		options.DisableCache = true
		client, err := rueidis.NewClient(options)
		check(err)
		return syncrueidis.NewPool(rueidiscompat.NewAdapter(client))
	}
	client := redis.NewUniversalClient(&redis.UniversalOptions{
		Addrs:         j.Store.Addresses,
		MasterName:    j.Store.Service,
		IsClusterMode: j.Store.Topology == "cluster",
		PoolSize:      j.Load.Tasks,
	})
	check(client.Ping(context.Background()).Err())
	if j.Settings["driver"] == "go-redis-pipelined" {
		pipelined, err := client.AutoPipeline()
		check(err)
		client = pipelined
	}
	return syncgoredis.NewPool(client)
}

func connectRedsync(j *job) func(string) lock {
	var pools []syncredis.Pool
	for _, address := range j.Store.Addresses {
		server := *j
		server.Store.Addresses = []string{address}
		pools = append(pools, redsyncPool(&server))
	}
	locks := redsync.New(pools...)
	retryMs := j.number("retry_ms")
	delay := func(int) time.Duration { return time.Duration(rand.IntN(retryMs)) * time.Millisecond }
	return func(name string) lock {
		mutex := locks.NewMutex(name, redsync.WithExpiry(lease), redsync.WithTries(math.MaxInt), redsync.WithRetryDelayFunc(delay))
		return func(body func()) {
			check(mutex.Lock())
			body()
			_, err := mutex.Unlock()
			check(err)
		}
	}
}
