"""The GPU memory that full-size models take under WebGPU's default limits, with a rank-64 adapter. It needs no GPU."""

from webpack_lora.browser.drivers import Call

from .configs import MODELS, described
from .drivers import WEB, compile_module, driving

PLANNER = WEB / "bench" / "plan.ts"
# The model, its quantisation, a picture's side or a prompt's tokens, reference images, and the budget in GiB.
JOBS = (
    ("klein-4B", "int8", 512, 0, 16),
    ("klein-4B", "int8", 512, 0, 5),
    ("klein-4B", "int8", 512, 0, 2),
    ("klein-4B", "int4", 512, 0, 3),
    ("klein-4B", "int8", 1024, 0, 16),
    ("klein-4B", "int8", 1024, 0, 2),
    ("klein-4B", "int8", 1024, 2, 3),
    ("klein-9B", "int8", 1024, 1, 4),
    ("Z-Image-Turbo", "int8", 512, 0, 16),
    ("Z-Image-Turbo", "int8", 512, 0, 5),
    ("Z-Image-Turbo", "int4", 512, 0, 5),
    ("Z-Image-Turbo", "int4", 1024, 0, 5),
    ("Z-Image-Turbo", "int8", 1024, 0, 2),
    ("Yi-6B", "int8", 512, 0, 8),
    ("Yi-6B", "int8", 512, 0, 2),
    ("LLaMA-33B", "int4", 512, 0, 24),
    ("LLaMA-33B", "int8", 512, 0, 4),
)
# The same without reference images, and with the layers that are trained at rank 8.
TRAINING = (
    ("SmolLM2-135M", "int8", 512, "usual", 0.5),
    ("SmolLM2-135M", "int8", 512, "all-linear", 0.5),
    ("Qwen3-1.7B", "int4", 512, "usual", 2),
    ("Qwen3-1.7B", "int4", 512, "all-linear", 2),
    ("klein-4B", "int8", 512, "usual", 5),
    ("klein-4B", "int4", 512, "usual", 4),
    ("klein-4B", "int8", 512, "usual", 3),
    ("klein-4B", "int8", 1024, "usual", 5),
    ("Z-Image-Turbo", "int4", 512, "usual", 5),
)


def plan(
    call: Call, model: str, quant: str, size: int, references: int, gibibytes: float, trained: str | None = None
) -> dict[str, int]:
    job = described(MODELS[model], quant) | {"size": size, "references": references, "budget": gibibytes * 2**30}
    found: dict[str, int] = call("plan", job | {"trained": trained})
    return found | {"packed": int(job["packed"])}


def main() -> None:
    jobs = [(*job, None) for job in JOBS]
    training = [(model, quant, size, 0, budget, trained) for model, quant, size, trained, budget in TRAINING]
    print("| Model | Packed, GB | Job | Budget, GiB | Peak, MiB | Largest buffer, MiB | Read a step or token, MiB |")
    with driving("node", compile_module(PLANNER)) as call:
        for model, quant, size, references, budget, trained in (*jobs, *training):
            found = plan(call, model, quant, size, references, budget, trained)
            what = f"{size} px" if "model_index.json" in MODELS[model] else f"{size} tokens"
            what += f", {references} to edit" if references else f", training {trained}" if trained else ""
            sizes = " | ".join(f"{found[key] / 2**20:,.0f}" for key in ("peak", "largest", "streamed"))
            print(f"| {model}, {quant} | {found['packed'] / 1e9:.1f} | {what} | {budget} | {sizes} |", flush=True)


if __name__ == "__main__":
    main()
