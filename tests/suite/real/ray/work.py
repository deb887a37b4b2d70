"""What the jobs and services of the real tier run: work.py WHAT [NUMBER...]"""

import atexit
import sys
import time

import ray


@ray.remote
def nap(seconds):
    time.sleep(seconds)


@ray.remote
def train(config):
    return config["learning_rate"]


@ray.remote
class Keeper:
    def ping(self):
        return True


def naps(count, seconds):
    print("Error: this word alone is no failure")
    ray.get([nap.remote(seconds) for _ in range(count)])


def custom():
    ray.get(nap.options(resources={"TPU_v9": 1}).remote(1))


def gpu_actor():
    ray.get(Keeper.options(num_gpus=1).remote().ping.remote())


def bundles(count):
    ray.get(ray.util.placement_group([{"CPU": 1}] * count).ready())


def hungry(retries):
    @ray.remote(max_retries=retries)
    def load():
        held = b"x" * 1_500_000_000
        time.sleep(15)
        return len(held)

    ray.get(load.remote())


def raises():
    atexit.register(lambda: [print("flushing shard", shard) for shard in range(30)])
    ray.get(train.remote({}))


def detach():
    ray.get(Keeper.options(name="kept", namespace="kept", lifetime="detached").remote().ping.remote())


def app(args):
    from ray import serve

    @serve.deployment(ray_actor_options={"num_cpus": args["cpus"]})
    def hello():
        return "hello"

    return hello.bind()


if __name__ == "__main__":
    ray.init()
    globals()[sys.argv[1]](*map(int, sys.argv[2:]))
