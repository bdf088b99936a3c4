"""An outside algorithm: a SuggestionService that changes one parameter of the best trial at a time.

Start it with `python server.py`, and then `tunery run study.yaml`. It takes `float` and `int` parameters.
"""

import random
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc

from tunery.v1 import resources_pb2, spec_pb2, suggestion_pb2, suggestion_pb2_grpc, value_pb2
from tunery.values import decode, decode_map, encode_map


class Climber(suggestion_pb2_grpc.SuggestionServiceServicer):
    def Suggest(self, request, context):
        spec = request.spec
        if any(parameter.values or parameter.when or parameter.when_any for parameter in spec.parameters.values()):
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, "this service takes only plain ranges")
        ranges = {name: (decode(each.min), decode(each.max)) for name, each in sorted(spec.parameters.items())}
        stride = decode_map(spec.algorithm.settings).get("stride", 0.2)
        newest = max((trial.number for trial in request.trials), default=0)
        rng = random.Random(f"{spec.algorithm.seed}/{newest}/{len(request.rejected)}")

        objective = spec.objectives[0]
        results = [trial for trial in request.trials if trial.state == resources_pb2.TRIAL_STATE_SUCCEEDED]
        choose = max if objective.goal == spec_pb2.GOAL_MAXIMIZE else min
        best = choose(results, key=lambda trial: trial.metrics[objective.metric], default=None)

        points = []
        for _ in range(request.count):
            point = decode_map(best.parameters) if best else {}
            for name in [rng.choice(list(ranges))] if best else ranges:
                low, high = ranges[name]
                value = rng.gauss(point[name], stride * (high - low)) if best else rng.uniform(low, high)
                point[name] = min(max(round(value) if isinstance(low, int) else value, low), high)
            points.append(value_pb2.ValueMap(values=encode_map(point)))
        return suggestion_pb2.SuggestResponse(points=points)


def main():
    server = grpc.server(ThreadPoolExecutor(4))
    suggestion_pb2_grpc.add_SuggestionServiceServicer_to_server(Climber(), server)
    port = server.add_insecure_port(sys.argv[1] if sys.argv[1:] else "127.0.0.1:7000")
    server.start()
    print(f"listening on port {port}", flush=True)
    server.wait_for_termination()


if __name__ == "__main__":
    main()
